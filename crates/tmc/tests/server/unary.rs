//! The unary gRPC calls, their errors, health and reflection.

use crate::support::{Calls, start};
use crate::wire::*;
use tmc_proto as pb;
use tonic::Code;
use tonic::codegen::http::uri::PathAndQuery;

fn decide(id: &str) -> pb::DecideRequest {
    pb::DecideRequest { id: id.into(), ..Default::default() }
}

fn action(id: &str) -> pb::ActionRequest {
    pb::ActionRequest { id: id.into(), by: Some("ops".into()), ..Default::default() }
}

#[tokio::test]
async fn a_transaction_goes_from_prepare_to_ack() {
    let (server, http) = start("").await;
    let (mut tmc, mut queue) =
        (TransactionsClient::new(channel(&server).await), QueueClient::new(channel(&server).await));
    let mut binary = transaction("a");
    (binary.messages[0].body, binary.messages[0].headers) = (vec![0xff, 0], [("h".into(), "é".into())].into());
    let prepared = tmc.prepare(prepare(binary.clone())).await.unwrap().into_inner();
    assert!(prepared.created && !tmc.prepare(prepare(binary)).await.unwrap().into_inner().created);
    assert_eq!(tmc.commit(decide("a")).await.unwrap().into_inner().state, "committed");
    let error = refused(tmc.rollback(decide("a")).await, Code::FailedPrecondition, "already_committed");
    assert_eq!(error.state.as_deref(), Some("committed"));
    refused(tmc.commit(decide("é")).await, Code::NotFound, "unknown_transaction");

    let (topic, group) = (String::from("t"), String::from("g"));
    for (attempt, how) in [(1, "release"), (1, "nack"), (2, "ack")] {
        let (topic, group) = (topic.clone(), group.clone());
        let receive = pb::ReceiveRequest { topic, group, wait: Some("60s".into()), ..Default::default() };
        let message = queue.receive(receive.clone()).await.unwrap().into_inner().messages.remove(0);
        assert_eq!((&message.body[..], &*message.headers["h"], message.attempt), (&[0xff, 0][..], "é", attempt));
        let (topic, group, receipts) = (receive.topic, receive.group, vec![message.receipt]);
        let settled = match how {
            "release" => queue.release(pb::ReceiptsRequest { topic, group, receipts }).await,
            "nack" => {
                queue.nack(pb::NackRequest { topic, group, receipts, delay: Some("0s".into()), reason: None }).await
            }
            _ => queue.ack(pb::ReceiptsRequest { topic, group, receipts }).await,
        };
        assert!(settled.unwrap().into_inner().stale.is_empty());
    }

    let full = tmc.get(pb::GetRequest { stream: "default".into(), id: "a".into() }).await.unwrap().into_inner();
    assert_eq!(serde_json::to_value(&full).unwrap(), http.look("a").await);
    let id = prepared.message_ids[0].clone();
    assert_eq!(tmc.get_message(pb::GetMessageRequest { id: id.clone() }).await.unwrap().into_inner(), full);
    let list = pb::ListRequest { state: Some("delivered".into()), full: Some(true), ..Default::default() };
    assert_eq!(tmc.list(list).await.unwrap().into_inner().transactions, [full]);
    refused(tmc.ack_message(pb::MessageAck { id, route: None }).await, Code::FailedPrecondition, "wrong_state");
    assert_eq!(tmc.send_direct(transaction("d").messages.remove(0)).await.unwrap().into_inner().routes, ["t/queue"]);
}

#[tokio::test]
async fn operators_act_on_transactions() {
    let (server, http) = start("").await;
    let (mut tmc, mut ops) =
        (TransactionsClient::new(channel(&server).await), OperationsClient::new(channel(&server).await));
    let prepares = ["a", "b", "c"].map(|id| Call::Prepare(transaction(id)));
    let calls = prepares.into_iter().chain(["b", "c"].map(|id| Call::Rollback(id.into())));
    let calls = calls.map(|call| pb::Call { call: Some(call) }).chain([pb::Call::default()]).collect();
    let batch = pb::BatchRequest { calls, by: Some("ops".into()), ..Default::default() };
    let results = tmc.batch(batch).await.unwrap().into_inner().results;
    assert_eq!(results[5].error.as_ref().unwrap().code, "invalid_field");

    assert_eq!(ops.check(action("a")).await.unwrap().into_inner().state, "prepared");
    tmc.commit(decide("a")).await.unwrap();
    assert_eq!(ops.mark_dead(action("a")).await.unwrap().into_inner().state, "dead");
    assert_eq!(ops.resend(action("a")).await.unwrap().into_inner().state, "committed");
    ops.mark_dead(action("a")).await.unwrap();
    assert_eq!(ops.discard(action("a")).await.unwrap().into_inner().state, "discarded");
    assert_eq!(
        ops.delete(pb::DeleteRequest { id: "a".into(), ..Default::default() }).await.unwrap().into_inner().id,
        "a"
    );
    for id in ["b", "c"] {
        refused(tmc.commit(decide(id)).await, Code::FailedPrecondition, "already_rolled_back");
    }
    assert_eq!(ops.get_status(pb::StreamsRequest::default()).await.unwrap().into_inner().alerts[0].kind, "conflict");
    assert!(ops.release(action("b")).await.unwrap().into_inner().released_as.is_some());
    assert!(ops.dismiss(action("c")).await.unwrap().into_inner().released_as.is_none());
    assert_eq!(http.consume("g", 1).await, ["b"]);
    http.assert_empty("g").await;
}

#[tokio::test]
async fn operators_steer_jobs_routes_and_groups() {
    let (server, http) = start("").await;
    let mut ops = OperationsClient::new(channel(&server).await);
    http.publish_all((0..200).map(|number| crate::support::one(&number.to_string()))).await;
    http.consume("g", 200).await;
    let (since, all) = (Some("2001-01-01T00:00:00Z".to_owned()), pb::StreamsRequest::default);
    let rewind = pb::RewindRequest { topic: "t".into(), group: "g".into(), ..Default::default() };
    assert_eq!(ops.rewind_group(rewind).await.unwrap().into_inner().lag, 200);

    let replay = pb::StartJobRequest { task: "replay".into(), since, rate: Some(1), ..Default::default() };
    let job = pb::JobRequest { stream: String::new(), id: ops.start_job(replay).await.unwrap().into_inner().id };
    assert_eq!(ops.pause_job(job.clone()).await.unwrap().into_inner().state, "paused");
    assert_eq!(ops.resume_job(job.clone()).await.unwrap().into_inner().state, "running");
    ops.cancel_job(job.clone()).await.unwrap();
    assert_eq!(ops.get_job(job).await.unwrap().into_inner().state, "cancelled");

    let route = pb::RouteRequest { route: "t/queue".into(), ..Default::default() };
    ops.pause_route(route.clone()).await.unwrap();
    let listed = ops.list_routes(all()).await.unwrap().into_inner().routes.remove(0);
    assert_eq!((listed.paused, listed.topic.as_deref()), (true, Some("t")));
    assert!(!ops.resume_route(route).await.unwrap().into_inner().paused);
    ops.delete_group(pb::GroupRequest { topic: "t".into(), group: "g".into(), ..Default::default() }).await.unwrap();
    assert_eq!(ops.list_groups(pb::GroupsRequest::default()).await.unwrap().into_inner().groups, []);
    assert_eq!(ops.list_jobs(all()).await.unwrap().into_inner().jobs.len(), 2);
}

#[tokio::test]
async fn what_cannot_be_read_has_a_code_and_an_outcome_too() {
    let (server, http) = start("").await;
    let mut grpc = tonic::client::Grpc::new(channel(&server).await);
    // Where `PrepareRequest` has a transaction, `Message` has its body, which lets any bytes stand for one.
    let mut call = async |path, transaction: Vec<u8>| {
        grpc.ready().await.unwrap();
        let request = tonic::Request::new(pb::Message { body: transaction, ..Default::default() });
        let codec = tonic_prost::ProstCodec::<_, pb::TransactionSummary>::default();
        grpc.unary(request, PathAndQuery::from_static(path), codec).await
    };
    let path = "/tmc.v1.Transactions/Prepare";
    refused(call(path, vec![0xff; 20]).await, Code::InvalidArgument, "malformed");
    refused(call(path, vec![0x0a, 1, 0xff]).await, Code::InvalidArgument, "malformed");
    refused(call(path, Vec::new()).await, Code::InvalidArgument, "empty_transaction");
    // Floods of tiny messages, shifted so that the limit falls on each part of a field.
    for message in
        [&[0x42, 0][..], &[0x42, 3, 0x0a, 1, b't'], &[0x42, 3, 0x78, 0x80, 1], &[0x42, 5, 0x3a, 3, 0x0a, 1, b'h']]
    {
        for shift in 0..3 {
            let flood = [[0x0a, 1, b'a'].repeat(shift), message.repeat(1 << 20)].concat();
            refused(call(path, flood).await, Code::InvalidArgument, "limit_exceeded");
        }
    }
    refused(call(path, vec![0; 19 << 20]).await, Code::OutOfRange, "too_large");
    for path in ["/tmc.v1.Transactions/Nothing", "/tmc.v1.Nothing/Prepare", "/other.Service/Call"] {
        refused(call(path, Vec::new()).await, Code::Unimplemented, "unknown_call");
    }
    let mut large = transaction("a");
    large.messages[0].body = vec![0; (4 << 20) + 1];
    let mut tmc = TransactionsClient::new(channel(&server).await);
    refused(tmc.prepare(prepare(large.clone())).await, Code::OutOfRange, "too_large");
    assert!(http.listed("").await.is_empty());
    large.messages[0].body.pop();
    tmc.prepare(prepare(large)).await.unwrap();
}

#[tokio::test]
async fn health_and_reflection_need_no_key() {
    use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient};
    use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
    use tonic_reflection::pb::v1::{ServerReflectionRequest, server_reflection_request::MessageRequest};

    let (server, _) = start("apps.shop.keys = ['k']").await;
    for service in ["", "tmc.v1.Transactions"] {
        let health =
            HealthClient::new(channel(&server).await).check(HealthCheckRequest { service: service.into() }).await;
        assert_eq!(health.unwrap().into_inner().status(), ServingStatus::Serving);
    }
    let questions =
        [MessageRequest::ListServices(String::new()), MessageRequest::FileContainingSymbol("tmc.v1.Queue".into())];
    let questions = questions.map(|it| ServerReflectionRequest { host: String::new(), message_request: Some(it) });
    let mut reflection = ServerReflectionClient::new(channel(&server).await);
    let mut answers = reflection.server_reflection_info(tokio_stream::iter(questions)).await.unwrap().into_inner();
    let services = format!("{:?}", answers.message().await.unwrap());
    assert!(
        ["Transactions", "Queue", "Operations"].iter().all(|it| services.contains(&format!("tmc.v1.{it}"))),
        "{services}"
    );
    assert!(format!("{:?}", answers.message().await.unwrap()).contains("FileDescriptorResponse"));
}
