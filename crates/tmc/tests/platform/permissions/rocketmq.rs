//! RocketMQ's requests, signed with the key as both access key and secret key.

use super::{Shop, Tried, Who, grpc};
use bytes::BytesMut;
use tmc_remoting::code::{request, response};
use tmc_remoting::{Frame, Key};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const CODES: &str = include_str!("../../../../remoting/src/code.rs");
const CONTRACT: &str = include_str!("../../../src/rocketmq/grpc/contract.proto");

pub async fn try_remoting(shop: &Shop, who: Who) -> Vec<Tried> {
    let codes = CODES
        .split("mod response")
        .next()
        .unwrap()
        .lines()
        .filter_map(|line| line.split_once("= ")?.1.trim_end_matches(';').parse().ok());
    let mut all = Vec::new();
    // Clients ask a name server for routes without signing, and the other two go from the server to the client.
    for code in
        codes.filter(|code| ![request::ROUTE, request::CHECK_TRANSACTION, request::MEMBERS_CHANGED].contains(code))
    {
        let fields = [("topic", "paid"), ("b", "paid"), ("consumerGroup", "g"), ("queueId", "0"), ("queueOffset", "0")];
        let mut frame = fields
            .into_iter()
            .fold(Frame { body: b"{}", ..Frame::request(code, 1) }, |frame, (name, value)| frame.with(name, value));
        if let Some(key) = who.key() {
            frame = Key::new(key).sign(key, frame);
        }
        let (mut socket, mut bytes) =
            (tokio::net::TcpStream::connect(("127.0.0.1", shop.remoting)).await.unwrap(), BytesMut::new());
        frame.write(&mut bytes);
        socket.write_all(&bytes.split()).await.unwrap();
        while Frame::parse(&bytes, usize::MAX).unwrap().is_none() {
            assert_ne!(socket.read_buf(&mut bytes).await.unwrap(), 0, "request {code} got no answer");
        }
        let refusal = (Frame::parse(&bytes, usize::MAX).unwrap().unwrap().0.code == response::NO_PERMISSION)
            .then(|| "unauthenticated".into());
        all.push(Tried {
            call: code.to_string(),
            only_reads: false,
            refusal,
            reply: String::from_utf8_lossy(&bytes).into(),
        });
    }
    all
}

pub async fn try_grpc(shop: &Shop, who: Who) -> Vec<Tried> {
    let (mut all, time) = (Vec::new(), "20300131T120000Z");
    let signed = |key: &str| {
        use hmac::{KeyInit, Mac};
        let signature = hmac::Hmac::<sha1::Sha1>::new_from_slice(key.as_bytes()).unwrap().chain_update(time).finalize();
        format!("MQv2-HMAC-SHA1 Credential={key}, Signature={}", const_hex::encode(signature.into_bytes()))
    };
    let metadata = [("authorization", who.key().map(signed)), ("x-mq-date-time", Some(time.into()))];
    for (method, _) in CONTRACT.lines().filter_map(|line| line.trim().strip_prefix("rpc ")?.split_once('(')) {
        // Most of the requests start with a resource, whose second field is its name.
        let (path, request) = (format!("/apache.rocketmq.v2.MessagingService/{method}"), &b"\x0a\x06\x12\x04paid"[..]);
        let reply = match grpc::call(shop.rocketmq_grpc, &path, &metadata, request.into()).await {
            Ok((_, reply)) => String::from_utf8_lossy(&reply).into(),
            Err(status) => status.message().to_owned(),
        };
        let refusal = reply.contains("access key").then(|| "unauthenticated".into());
        assert!(refusal.is_none() || who.key() != Some("bank-key"), "the bank's account is refused: {reply}");
        all.push(Tried { call: method.into(), only_reads: false, refusal, reply });
    }
    all
}
