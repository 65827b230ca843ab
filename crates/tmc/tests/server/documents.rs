//! The manual and the OpenAPI document say what the server does.

use crate::support::*;
use serde_json::Value;
use tmc_lifecycle::Code;

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../../docs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn references(value: &Value) -> Vec<String> {
    match value {
        Value::Object(fields) => {
            fields.get("$ref").map(text).into_iter().chain(fields.values().flat_map(references)).collect()
        }
        Value::Array(items) => items.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn the_page_of_errors_has_every_code_with_its_statuses_and_no_other() {
    let page = page("errors.md");
    let rows: Vec<_> = page.split("## Codes").nth(1).unwrap().lines().filter(|line| line.starts_with("| `")).collect();
    assert_eq!(rows.len(), Code::ALL.len());
    for (row, &code) in rows.iter().zip(Code::ALL) {
        let (http, grpc) = tmc::server::statuses_of(code);
        let outcome = if code.may_have_happened() { "unknown" } else { "none" };
        let expected = format!("| `{}` | {http} | {grpc:?} | {outcome} | {}", code.name(), code.meaning());
        assert!(row.starts_with(&expected), "this row should start with {expected}\n{row}");
    }
}

#[test]
fn the_configurations_in_the_manual_are_valid() {
    let page = [
        "configuration.md",
        "../README.md",
        "fence.md",
        "outbox.md",
        "choosing.md",
        "rocketmq.md",
        "monitoring.md",
        "tls.md",
        "platform.md",
    ]
    .map(page)
    .concat();
    let examples: Vec<_> = page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(!examples.is_empty());
    for example in examples {
        // The manual's variables and files do not exist here, and nothing else may be wrong.
        if let Err(printed) = crate::config::check(example) {
            let is_absent = |line: &str| {
                line.contains("is not set") || line.contains("cannot read") || line.contains("cannot be read")
            };
            assert!(printed.lines().skip(1).all(is_absent), "{printed}");
        }
    }
}

#[tokio::test]
async fn every_call_in_the_openapi_document_is_served_and_in_the_manual() {
    let (_server, tmc) = start("").await;
    let (document, manual) = (tmc.get("/openapi.json").await.ok(), page("api.md"));
    for reference in references(&document) {
        assert!(document.pointer(&reference[1..]).is_some(), "{reference}");
    }
    let mut names = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let (method, filled) = (method.to_uppercase(), path.replace("{stream}", "default").replace("{id}", "1"));
            let reply = tmc.send(&method, &filled.replace(['{', '}'], ""), "").await;
            assert!(reply.status < 500 && reply.json["code"] != "unknown_call", "{method} {path}: {reply:?}");
            let short = path.replace("/v1/streams/{stream}/", "S/").replace("/v1/topics/{topic}/groups/{group}", "G");
            assert!(manual.contains(&format!("`{method} {short}`")), "the manual lacks `{method} {short}`");
            names.push(text(&operation["operationId"]));
        }
    }
    assert!(names.len() > 30 && itertools::Itertools::all_unique(&mut names.iter()), "{names:?}");
    let prepare = &document["paths"]["/v1/streams/{stream}/transactions"]["post"];
    assert!(prepare["responses"]["201"].is_object() && prepare["requestBody"]["required"] == true);
}

#[tokio::test]
async fn the_walk_through_in_the_readme_delivers_its_message() {
    let (server, _) = start("").await;
    let readme = page("../README.md");
    let steps = readme.split("```sh\n").find(|block| block.starts_with("TMC=")).unwrap().split("```").next().unwrap();
    let script = format!(
        "curl() {{ command curl -fsS --noproxy '*' \"$@\"; echo; }}\n{}",
        steps.replace("127.0.0.1:7400", &server.address())
    );
    let printed = tmc_testbed::output_of(std::process::Command::new("bash").args(["-euo", "pipefail", "-c", &script]));
    let last: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    assert_eq!((&last["state"], &last["messages"][0]["body"]), (&"delivered".into(), &"{\"order\": 7}".into()));
}

#[test]
fn every_test_that_the_guarantees_name_exists() {
    let page = page("guarantees.md");
    let names: Vec<_> = page.split('`').skip(1).step_by(2).filter(|name| name.matches('_').count() > 3).collect();
    assert!(names.len() > 40);
    let mut search = std::process::Command::new("grep");
    let sources = tmc_testbed::output_of(search.args([
        "-rh",
        "--include=*.rs",
        "fn ",
        concat!(env!("CARGO_MANIFEST_DIR"), "/.."),
    ]));
    for name in names {
        assert!(sources.contains(&format!("fn {name}(")), "there is no test {name}");
    }
}
