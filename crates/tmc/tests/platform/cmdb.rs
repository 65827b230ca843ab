//! Importing applications and their owners.

use crate::command::*;
use crate::support::*;
use serde_json::{Value, json};
use tmc_testbed::{Endpoint, Http, Reaction};

async fn apps(http: &Http) -> Vec<String> {
    each(&http.get("/v1/apps").await.ok()["apps"], "name")
}

fn lists(cmdb: &Endpoint, names: &'static [&str]) {
    cmdb.react(move |request| {
        let page: usize = request.field("uri").unwrap().strip_prefix("/apps?size=2&page=").unwrap().parse().unwrap();
        let app = |name: &&str| json!({"code": name, "contacts": [{"email": format!("{name}@example.com")}, {}]});
        Reaction::ok(
            json!({"data": {"list": Vec::from_iter(names.iter().skip(2 * (page - 1)).take(2).map(app))}}).to_string(),
        )
    });
}

#[tokio::test]
async fn an_application_that_vanishes_is_disabled_and_a_bad_reply_changes_nothing() {
    let cmdb = Endpoint::start();
    lists(&cmdb, &["bank", "mail", "shop"]);
    let fields = "fields = { items = 'data.list', name = 'code', owners = 'contacts.email' }";
    let file = format!(
        "apps = {{ shop = {{}}, own = {{}} }}\n[cmdb]\nurl = '{}/apps?size=2'\nevery = '100ms'\n{fields}\npaging.page = 'page'",
        cmdb.url()
    );
    let (mut server, any) = start(&file).await;
    let shop = any.with_header("tmc-app", "shop");
    let list = any.until("/v1/apps", |list| list["apps"].as_array().unwrap().len() == 4).await["apps"].take();
    assert_eq!(
        find(&list, "name", "mail"),
        &json!({"name": "mail", "owners": ["mail@example.com"], "streams": [], "disabled": false, "cmdb": "listed"})
    );
    shop.prepare(one("a")).await;

    let page = |list: Value| Reaction::ok(json!({"data": {"list": list}}).to_string());
    for (first, second, words) in [
        (page(json!([])), page(json!([])), "lists no application"),
        (page(json!([{"code": "bank"}])), Reaction::status(500), "500 Internal Server Error for page 2"),
        (page(json!([{"code": "bank"}])), Reaction::ok(r#"{"error": "denied"}"#), "no array at `items`"),
        (page(json!([{"code": "bank"}, {"name": "shop"}])), page(json!([])), "item 1 of a page has no name"),
        (page(json!([{"code": "bank"}])), page(json!([{"code": "bank"}])), "check `paging`"),
        (Reaction::ok("<html>"), page(json!([])), "not JSON"),
    ] {
        cmdb.react(
            move |request| if request.field("uri").unwrap().ends_with("=1") { first.clone() } else { second.clone() },
        );
        any.until("/v1/status", |status| status["alerts"][0]["detail"].as_str().is_some_and(|it| it.contains(words)))
            .await;
        // An import that is under way must not join one case's first page to the next case's second.
        cmdb.react(|_| Reaction::status(503));
        any.until("/v1/status", |status| text(&status["alerts"][0]["detail"]).contains("503")).await;
    }
    assert_eq!(any.get("/v1/config").await.ok()["version"], 1);

    lists(&cmdb, &["bank"]);
    any.until("/v1/apps", |list| find(&list["apps"], "name", "shop")["disabled"] == true).await;
    assert_eq!(apps(&any).await, ["bank", "own", "shop"]);
    server.crash_and_restart().await;
    shop.post(TRANSACTIONS, one("b")).await.refused(403, "app_disabled");
    any.with_header("tmc-app", "own").prepare(one("b")).await;
    shop.act("a", "commit").await.ok();
    assert_eq!(shop.consume("g", 1).await, ["a"]);

    lists(&cmdb, &["shop"]);
    any.until("/v1/apps", |list| find(&list["apps"], "name", "shop")["disabled"] == false).await;
    shop.prepare(one("b")).await;
}

#[tokio::test]
async fn pages_follow_an_offset_a_cursor_or_a_link_and_a_file_needs_none() {
    let (cmdb, (server, http)) = (Endpoint::start(), start("").await);
    cmdb.react(|request| {
        let (names, cursor, link): (&[&str], _, _) = match request.field("uri").unwrap() {
            "/o?skip=0" => (&["o1", "o2"], "", ""),
            "/o?skip=2" => (&["o3"], "", ""),
            "/c" => (&["c1"], "a b", ""),
            "/c?after=a+b" => (&["c2"], "", ""),
            "/l" => (&["l1"], "", "/l2"),
            "/l2" => (&["l2"], "", ""),
            "/away" => (&["x"], "", "http://127.0.0.1:1/"),
            _ => (&[], "", ""),
        };
        let items = Vec::from_iter(names.iter().map(|name| json!({"name": name})));
        Reaction::ok(json!({"items": items, "cursor": cursor, "links": {"next": link}}).to_string())
    });
    let from = async |path, paging| {
        set(&http, "cmdb", &format!("url = '{}{path}'\nfields.items = 'items'\npaging = {{ {paging} }}", cmdb.url()))
            .await
            .ok();
        tmc(&server, "", &["app", "sync"]).await
    };
    for (path, paging, names) in [
        ("/o", "offset = 'skip'", &["default", "o1", "o2", "o3"][..]),
        ("/c", "next = 'cursor', cursor = 'after'", &["c1", "c2", "default"]),
        ("/l", "next = 'links.next'", &["default", "l1", "l2"]),
    ] {
        from(path, paging).await.unwrap();
        assert_eq!(apps(&http).await, names);
    }
    assert!(from("/away", "next = 'links.next'").await.unwrap_err().contains("is not followed"));

    std::fs::write(server.folder().join("apps.json"), "\u{feff}[{\"name\": 7, \"owners\": \"a team\"}]\r\n").unwrap();
    set(&http, "cmdb", "file = 'apps.json'").await.ok();
    tmc(&server, "", &["app", "sync"]).await.unwrap();
    assert!(
        tmc(&server, "", &["app", "list"])
            .await
            .unwrap()
            .lines()
            .any(|row| row.starts_with("7 ") && row.ends_with("a team"))
    );
}

#[tokio::test]
async fn most_applications_vanish_at_once_only_by_force() {
    let (server, http) = start("cmdb.file = 'apps.json'").await;
    let list = |count| {
        std::fs::write(
            server.folder().join("apps.json"),
            json!(Vec::from_iter((0..count).map(|it| json!({"name": it})))).to_string(),
        )
    };
    list(8).unwrap();
    tmc(&server, "", &["app", "sync"]).await.unwrap();
    list(2).unwrap();
    assert!(tmc(&server, "", &["app", "sync"]).await.unwrap_err().contains("6 of 8 applications would vanish"));
    tmc(&server, "", &["app", "sync", "--force"]).await.unwrap();
    assert_eq!(apps(&http).await, ["0", "1", "default"]);
}
