//! The methods that the contract's descriptors list.

use super::{Shop, Tried, Who};
use bytes::Bytes;
use prost::Message;
use prost::encoding::{bytes as length_delimited, string};
use prost_types::field_descriptor_proto::Type;
use prost_types::{FileDescriptorSet, MethodDescriptorProto};
use tonic::Status;
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;

/// Sends one message, and gives the headers and the first message of the reply.
pub async fn call(
    port: u16,
    path: &str,
    metadata: &[(&'static str, Option<String>)],
    message: Bytes,
) -> Result<(MetadataMap, Bytes), Status> {
    let mut client = tonic::client::Grpc::new(
        Channel::from_shared(format!("http://127.0.0.1:{port}")).unwrap().connect().await.unwrap(),
    );
    let mut request = tonic::Request::new(tokio_stream::once(message));
    for (name, value) in metadata {
        value.iter().for_each(|value| drop(request.metadata_mut().insert(*name, value.parse().unwrap())));
    }
    client.ready().await.unwrap();
    let (headers, mut replies, _) =
        client.streaming(request, path.parse().unwrap(), tmc_dubbo::triple::Codec).await?.into_parts();
    Ok((headers, replies.message().await?.unwrap_or_default()))
}

pub async fn try_all(shop: &Shop, who: Who) -> Vec<Tried> {
    let (contract, mut all) = (FileDescriptorSet::decode(tmc_proto::DESCRIPTORS).unwrap(), Vec::new());
    let metadata =
        [("authorization", who.key().map(|key| format!("Bearer {key}"))), ("tmc-app", who.app().map(String::from))];
    let port = shop.server.address().rsplit(':').next().unwrap().parse().unwrap();
    for service in contract.file.iter().flat_map(|file| &file.service) {
        for method in &service.method {
            let (path, request) = (
                format!("/tmc.v1.{}/{}", service.name(), method.name()),
                aimed(shop, &contract, method, method.input_type()),
            );
            let (refusal, reply) = match call(port, &path, &metadata, request.into()).await {
                Ok((_, reply)) => (None, String::from_utf8_lossy(&reply).into()),
                Err(status) => (Some(tmc_proto::Error::from_status(&status).unwrap().code), status.message().into()),
            };
            let only_reads = ["Get", "List", "Search"].iter().any(|verb| method.name().starts_with(verb));
            all.push(Tried { call: path, only_reads, refusal, reply });
        }
    }
    all
}

/// A message with every required text that can be aimed at the shop, and the frame that opens a stream.
fn aimed(shop: &Shop, contract: &FileDescriptorSet, method: &MethodDescriptorProto, name: &str) -> Vec<u8> {
    let mut messages = contract.file.iter().flat_map(|file| &file.message_type);
    let (message, mut encoded) =
        (messages.find(|it| name.strip_prefix(".tmc.v1.") == Some(it.name())).unwrap(), Vec::new());
    for field in message.field.iter().filter(|field| !field.proto3_optional()) {
        match (field.r#type(), shop.aim(method.name(), field.name())) {
            (Type::String, Some(value)) => string::encode(field.number() as u32, &value.into(), &mut encoded),
            (Type::Message, _) if field.name() == "open" => length_delimited::encode(
                field.number() as u32,
                &aimed(shop, contract, method, field.type_name()),
                &mut encoded,
            ),
            _ => {}
        }
    }
    encoded
}
