use super::*;

fn pull<'a>(group: &'a str, offset: &'a str, stored: &'a str) -> Frame<'a> {
    let pull = Frame::request(request::PULL, 3).with("consumerGroup", group).with("topic", "t").with("queueId", "0");
    let pull = pull.with("sysFlag", "3").with("suspendTimeoutMillis", "20000").with("maxMsgNums", "32");
    pull.with("queueOffset", offset).with("commitOffset", stored)
}

#[tokio::test]
async fn a_pull_whose_response_was_lost_loses_nothing_and_broadcasting_is_refused() {
    let (server, port) = serve("").await;
    server.http.publish(one("a")).await;
    let group =
        |name, model| json!({"groupName": name, "messageModel": model, "subscriptionDataSet": [{"topic": "t"}]});
    let groups = [group("g", "CLUSTERING"), group("all", "BROADCASTING")];
    let heartbeat = json!({"clientID": "c", "consumerDataSet": groups}).to_string();
    let mut client = Client::to(port).await;
    client.refused(pull("g", "0", "0"), response::NO_SUBSCRIPTION, "no heartbeat").await;
    client.ask(Frame { body: heartbeat.as_bytes(), ..Frame::request(request::HEARTBEAT, 2) }).await;
    client.refused(pull("all", "0", "0"), response::UNSUPPORTED, "clustering mode").await;
    let state = async || server.http.get(&format!("{TRANSACTIONS}/a")).await.ok()["state"].clone();
    for _ in 0..2 {
        let pulled = client.ask(pull("g", "7", "7")).await;
        assert_eq!((pulled.code, pulled.field("nextBeginOffset")), (response::OK, Some("8")));
        assert_eq!(state().await, "committed");
    }
    client.write(&pull("g", "8", "8")).await;
    eventually("the offset has acked it", async || state().await == "delivered").await;
}

async fn subscribe(client: &mut Client, tags: &str) {
    let group = json!({"groupName": "g", "subscriptionDataSet": [{"topic": "t", "subString": tags}]});
    let heartbeat = json!({"clientID": "c", "consumerDataSet": [group]}).to_string();
    client.ask(Frame { body: heartbeat.as_bytes(), ..Frame::request(request::HEARTBEAT, 2) }).await;
}

#[tokio::test]
async fn a_waiting_pull_follows_a_change_of_filter_and_skips_nothing_once_its_consumer_has_left() {
    let (mut server, port) = serve("").await;
    let (mut producer, mut first, mut second) =
        (Client::to(port).await, Client::to(port).await, Client::to(port).await);
    subscribe(&mut first, "old").await;
    first.write(&pull("g", "0", "0")).await;
    subscribe(&mut first, "new").await;
    producer.ask(send("TAGS\u{1}new", b"1")).await;
    assert_eq!(first.read(None).await.field("nextBeginOffset"), Some("1"));

    first.write(&pull("g", "1", "1")).await;
    first.ask(Frame::request(request::UNREGISTER, 4).with("consumerGroup", "g")).await;
    producer.ask(send("TAGS\u{1}newer", b"2")).await;
    subscribe(&mut second, "newer").await;
    assert_eq!(second.ask(pull("g", "0", "0")).await.field("nextBeginOffset"), Some("1"));

    second.write(&pull("g", "1", "1")).await;
    subscribe(&mut second, "newer").await;
    server.terminate().await;
    assert_ne!(second.read(None).await.code, response::OK, "a stop ends the wait with an answer");
}

#[tokio::test]
async fn an_offset_that_comes_just_after_its_consumers_goodbye_still_acks() {
    let (server, port) = serve("").await;
    server.http.publish(one("a")).await;
    let mut client = Client::to(port).await;
    subscribe(&mut client, "*").await;
    assert_eq!(client.ask(pull("g", "7", "7")).await.code, response::OK);
    let mut both = BytesMut::new();
    Frame::request(request::UNREGISTER, 4).with("consumerGroup", "g").write(&mut both);
    Frame { code: request::STORE_OFFSET, ..pull("g", "8", "8") }.write(&mut both);
    client.0.write_all(&both).await.unwrap();
    let state = async || server.http.get(&format!("{TRANSACTIONS}/a")).await.ok()["state"].clone();
    eventually("the offset has acked it", async || state().await == "delivered").await;
}

#[tokio::test]
async fn a_message_sent_back_just_after_its_consumers_goodbye_is_not_acked() {
    let (server, port) = serve("").await;
    server.http.publish(one("a")).await;
    let mut client = Client::to(port).await;
    subscribe(&mut client, "*").await;
    let log_offset = (&client.ask(pull("g", "7", "7")).await.body[28..]).get_u64().to_string();
    let mut all = BytesMut::new();
    Frame::request(request::UNREGISTER, 4).with("consumerGroup", "g").write(&mut all);
    Frame::request(request::SEND_BACK, 5).with("offset", log_offset).with("delayLevel", "-1").write(&mut all);
    Frame { code: request::STORE_OFFSET, ..pull("g", "8", "8") }.write(&mut all);
    client.0.write_all(&all).await.unwrap();
    let state = async || server.http.get(&format!("{TRANSACTIONS}/a")).await.ok()["state"].clone();
    eventually("it is given up", async || state().await == "dead").await;
}

#[tokio::test]
async fn a_member_leaves_to_another_what_only_that_ones_filter_takes() {
    let (server, port) = serve("").await;
    let (mut narrow, mut wide) = (Client::to(port).await, Client::to(port).await);
    let tagged = |tag| json!({"id": tag, "messages": [{"topic": "t", "tag": tag, "body": ""}]});
    // One that has not asked where to start is taken for an orderly consumer, and those take turns.
    for client in [&mut narrow, &mut wide] {
        client.ask(Frame { code: request::GET_OFFSET, ..pull("g", "0", "0") }).await;
    }
    subscribe(&mut wide, "a || b || first").await;
    server.http.publish(tagged("first")).await;
    assert_eq!(wide.ask(pull("g", "0", "0")).await.field("nextBeginOffset"), Some("1"));

    for tag in ["b", "nobodys", "a"] {
        server.http.publish(tagged(tag)).await;
    }
    subscribe(&mut narrow, "a").await;
    assert_eq!(narrow.ask(pull("g", "0", "0")).await.field("nextBeginOffset"), Some("1"));
    server.http.reaches("nobodys", "delivered").await;
    assert_eq!(server.http.look("b").await["state"], "committed");
    assert_eq!(wide.ask(pull("g", "1", "1")).await.field("nextBeginOffset"), Some("2"));
    wide.write(&pull("g", "2", "2")).await;
    server.http.reaches("b", "delivered").await;
}
