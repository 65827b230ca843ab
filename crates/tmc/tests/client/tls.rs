//! The SDK, the command line and the benchmark, against a private authority that demands a client certificate.

use crate::support::*;
use tmc_client::{Outcome, Transaction};
use tmc_testbed::Certificates;

#[tokio::test]
async fn the_sdk_connects_with_its_certificate_and_puts_the_callers_trace_on_messages() {
    let certificates = Certificates::make();
    let server = server(&certificates.section()).await;
    let trusting = client(&server).ca_file(certificates.file("ca.pem")).unwrap();
    let known =
        trusting.clone().client_certificate(certificates.file("client.pem"), certificates.file("client.key")).unwrap();
    let context = [("traceparent", "current"), ("tracestate", ""), ("baggage", "a=b")];
    let producer =
        known.producer().trace_context(move |headers| headers.extend(context.map(|(a, b)| (a.into(), b.into()))));
    let large = message(&"x".repeat(3 << 20));
    let both = Transaction::new(large).message(message("b").header("TraceParent", "own"));
    producer.connect().await.unwrap().send(both).await.unwrap();
    let consumer = known.consumer("t", "g").connect().await.unwrap();
    for (name, value) in [("traceparent", "current"), ("TraceParent", "own")] {
        assert_eq!(*next(&consumer).await.headers(), [(name.into(), value.into())].into());
    }

    let plain = assert_failed(client(&server).producer().connect().await.map(drop), "forbidden", Outcome::None);
    assert!(plain.detail().contains("speaks TLS"));
    assert!(trusting.clone().timeout(BRIEF).producer().connect().await.is_err());
    assert!(trusting.ca_file(certificates.file("ca.key")).unwrap_err().detail().contains("holds no certificate"));
}

#[tokio::test]
async fn commands_and_every_interface_of_the_benchmark_use_tls() {
    let (certificates, foreign) = (Certificates::make(), Certificates::make());
    let server = server(&certificates.section()).await;
    let files = certificates.fill("--ca-file @/ca.pem --cert-file @/client.pem --key-file @/client.key");
    assert_eq!(cli_json(&server, &format!("status {files}")).await["streams"][0]["name"], "default");
    for interface in ["session", "grpc", "http", "http-batch"] {
        let bench =
            format!("bench --server https://{} --interface {interface} --count 20 --callers 2", server.address());
        let report = cli_json(&server, &format!("{bench} {files}")).await;
        assert!(report["total"] == 20 && report["lost"] == 0 && report["errors"] == 0, "{report}");
    }
    for (options, cause) in [
        (String::new(), "speaks TLS"),
        (foreign.fill("--ca-file @/ca.pem"), "invalid peer certificate"),
        (certificates.fill("--cert-file @/client.pem"), "`--cert-file` and `--key-file` go together"),
    ] {
        let printed = cli(&server, format!("status {options}").trim()).await.stderr();
        assert!(printed.contains(cause), "{printed}");
    }
}
