//! The contract's calls. A refusal is a status in the response, and never one of gRPC's own.

use super::forms::{name_of, overall, status, status_of};
use super::{Caller, pb};
use crate::rocketmq::given_up;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use pb::receive_message_response::Content;
use std::time::SystemTime;
use tmc_lifecycle::Error;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

const UNSENT_COMMANDS: usize = 4;

type Answer<T> = Result<Response<T>, Status>;
type Many<T> = BoxStream<'static, Result<T, Status>>;

pub struct Service;

fn parts<T>(request: Request<T>) -> Result<(Caller, T), Status> {
    let (_, mut extensions, message) = request.into_parts();
    Ok((extensions.remove().ok_or_else(|| Status::internal("the caller was not admitted"))?, message))
}

fn reply(result: Result<(), Error>) -> Answer<pb::Reply> {
    Ok(pb::Reply { status: status_of(result) }.into())
}

/// The status, with the entries if there are any.
fn listed<T>(result: Result<Vec<T>, Error>, own: fn(&T) -> &Option<pb::Status>) -> (Option<pb::Status>, Vec<T>) {
    result.map_or_else(|error| (status_of(Err(error)), Vec::new()), |all| (overall(all.iter().map(own)), all))
}

impl Caller {
    /// One queue, at the addresses that the client used, which is right behind NAT and a load balancer too.
    fn queues(&self, topic: Option<pb::Resource>, endpoints: Vec<u8>) -> (Option<pb::Status>, Vec<pb::MessageQueue>) {
        use pb::MessageType::{Delay, Fifo, Normal, Transaction};
        let name = name_of(&topic);
        let known = self.admitted().and_then(|it| it.stream_of_queue(&name).or(it.stream_of_topic(&name)).map(drop));
        let queue = pb::MessageQueue {
            topic,
            permission: pb::message_queue::Permission::ReadWrite.into(),
            broker: Some(pb::Broker { name: "tmc".into(), endpoints }),
            accept_message_types: [Normal, Fifo, Delay, Transaction].map(i32::from).into(),
        };
        let queues = Vec::from_iter(known.is_ok().then_some(queue));
        (status_of(known), queues)
    }
}

#[tonic::async_trait]
impl pb::messaging_service_server::MessagingService for Service {
    type TelemetryStream = Many<pb::TelemetryCommand>;
    type ReceiveMessageStream = Many<pb::ReceiveMessageResponse>;

    async fn query_route(&self, request: Request<pb::QueryRouteRequest>) -> Answer<pb::QueryRouteResponse> {
        let (caller, request) = parts(request)?;
        let (status, message_queues) = caller.queues(request.topic, request.endpoints);
        Ok(pb::QueryRouteResponse { status, message_queues }.into())
    }

    async fn query_assignment(
        &self,
        request: Request<pb::QueryAssignmentRequest>,
    ) -> Answer<pb::QueryAssignmentResponse> {
        let (caller, request) = parts(request)?;
        let (status, queues) = caller.queues(request.topic, request.endpoints);
        let assignments = queues.into_iter().map(|queue| pb::Assignment { message_queue: Some(queue) }).collect();
        Ok(pb::QueryAssignmentResponse { status, assignments }.into())
    }

    async fn telemetry(&self, request: Request<Streaming<pb::TelemetryCommand>>) -> Answer<Self::TelemetryStream> {
        let ((caller, heard), (said, unsent)) = (parts(request)?, mpsc::channel(UNSENT_COMMANDS));
        tokio::spawn(caller.telemetry(heard, said));
        Ok(ReceiverStream::new(unsent).map(Ok).boxed().into())
    }

    async fn heartbeat(&self, _: Request<pb::Nothing>) -> Answer<pb::Reply> {
        reply(Ok(()))
    }

    async fn notify_client_termination(&self, _: Request<pb::Nothing>) -> Answer<pb::Reply> {
        reply(Ok(()))
    }

    async fn send_message(&self, request: Request<pb::SendMessageRequest>) -> Answer<pb::SendMessageResponse> {
        let (caller, request) = parts(request)?;
        let (status, entries) = listed(caller.send(request).await, |entry| &entry.status);
        Ok(pb::SendMessageResponse { status, entries }.into())
    }

    async fn end_transaction(&self, request: Request<pb::EndTransactionRequest>) -> Answer<pb::Reply> {
        let (caller, request) = parts(request)?;
        reply(caller.end_transaction(request).await)
    }

    async fn receive_message(&self, request: Request<pb::ReceiveMessageRequest>) -> Answer<Self::ReceiveMessageStream> {
        let (caller, request) = parts(request)?;
        let (status, messages) = match caller.receive(request).await {
            Ok(messages) if messages.is_empty() => (status(pb::Code::MessageNotFound, "no message came"), messages),
            Ok(messages) => (status_of(Ok(())), messages),
            Err(error) => (status_of(Err(error)), Vec::new()),
        };
        let messages = messages.into_iter().map(Content::Message);
        let now = Content::DeliveryTimestamp(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().into());
        let all = status.map(Content::Status).into_iter().chain(messages).chain([now]);
        Ok(stream::iter(all)
            .map(|content| pb::ReceiveMessageResponse { content: Some(content) })
            .map(Ok)
            .boxed()
            .into())
    }

    async fn ack_message(&self, request: Request<pb::AckMessageRequest>) -> Answer<pb::AckMessageResponse> {
        let (caller, request) = parts(request)?;
        let (status, entries) = listed(caller.ack(request).await, |entry| &entry.status);
        Ok(pb::AckMessageResponse { status, entries }.into())
    }

    async fn change_invisible_duration(
        &self,
        request: Request<pb::LeaseRequest>,
    ) -> Answer<pb::ChangeInvisibleDurationResponse> {
        let (caller, request) = parts(request)?;
        let status = status_of(caller.change_lease(&request).await);
        Ok(pb::ChangeInvisibleDurationResponse { status, receipt_handle: request.receipt_handle }.into())
    }

    async fn forward_message_to_dead_letter_queue(&self, request: Request<pb::DeadLetterRequest>) -> Answer<pb::Reply> {
        let (caller, request) = parts(request)?;
        reply(caller.settle_one(&request.topic, &request.group, &request.receipt_handle, given_up()).await)
    }
}
