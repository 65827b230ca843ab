//! Reaching a server.

use super::output;
use clap::Args;
use serde::Serialize;
use std::path::PathBuf;
use std::time::Duration;
use tmc_client::{Channel, Client, Error};
use tmc_proto as pb;
use tmc_proto::operations_client::OperationsClient;
use tmc_proto::platform_client::PlatformClient;
use tmc_proto::transactions_client::TransactionsClient;
use tmc_sql::tls::{File, Files};

/// Past the largest transaction that a server can be configured to take.
pub const LARGEST_REPLY: usize = 512 << 20;

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub struct RemoteArgs {
    /// The server's address, or several with commas between. https:// turns TLS on
    #[arg(long, global = true, value_name = "ADDR", env = "TMC_SERVER", default_value = "127.0.0.1:7400")]
    server: String,
    #[command(flatten)]
    pub access: AccessArgs,
    /// How long a call may take
    #[arg(long, global = true, value_name = "DURATION", default_value = "30s", value_parser = super::duration)]
    timeout: Duration,
    /// Print JSON, as the HTTP interface does
    #[arg(long, global = true)]
    json: bool,
}

impl RemoteArgs {
    /// For a command that has not called a server.
    pub fn show<T: Serialize>(&self, value: &T, for_people: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        show(self.json, value, for_people)
    }
}

fn show<T: Serialize>(json: bool, value: &T, for_people: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
    if json { output::print_json(value) } else { output::print(for_people(value)) }
}

#[derive(Args)]
pub struct AccessArgs {
    /// An application's or an operator's key
    #[arg(long, global = true, env = "TMC_KEY", hide_env_values = true, allow_hyphen_values = true)]
    pub key: Option<String>,
    /// The application, for an operator's key [default: the only one]
    #[arg(long, global = true, value_name = "NAME")]
    pub app: Option<String>,
    /// The stream [default: the only one]
    #[arg(long, global = true, value_name = "NAME")]
    pub stream: Option<String>,
    /// Turns TLS on, and trusts these authorities (PEM) [default: the system's]
    #[arg(long, global = true, value_name = "FILE", env = "TMC_CA_FILE")]
    pub ca_file: Option<PathBuf>,
    /// Turns TLS on, and presents this client certificate (PEM)
    #[arg(long, global = true, value_name = "FILE", env = "TMC_CERT_FILE")]
    pub cert_file: Option<PathBuf>,
    /// The private key of --cert-file (PEM)
    #[arg(long, global = true, value_name = "FILE", env = "TMC_KEY_FILE")]
    pub key_file: Option<PathBuf>,
}

impl AccessArgs {
    pub fn client(&self, server: &str) -> anyhow::Result<Client> {
        let mut client = self.plain_client(server)?;
        if let Some(file) = &self.ca_file {
            client = client.ca_file(file)?;
        }
        if let Some((cert_file, key_file)) = self.tls_files().identity().map_err(anyhow::Error::msg)? {
            client = client.client_certificate(cert_file, key_file)?;
        }
        Ok(client)
    }

    pub fn tls_files(&self) -> Files<'_> {
        Files {
            authorities: File { setting: "--ca-file", path: self.ca_file.as_deref() },
            chain: File { setting: "--cert-file", path: self.cert_file.as_deref() },
            key: File { setting: "--key-file", path: self.key_file.as_deref() },
        }
    }

    /// Leaves out the certificate files, which the environment may name for another server.
    pub fn plain_client(&self, server: &str) -> Result<Client, Error> {
        let mut client = Client::new(server)?;
        if let Some(key) = &self.key {
            client = client.key(key)?;
        }
        if let Some(app) = &self.app {
            client = client.app(app)?;
        }
        Ok(client)
    }
}

pub struct Remote {
    pub transactions: TransactionsClient<Channel>,
    pub operations: OperationsClient<Channel>,
    pub platform: PlatformClient<Channel>,
    /// Empty leaves the choice to the server.
    pub stream: String,
    json: bool,
}

impl Remote {
    pub async fn connect(RemoteArgs { server, access, timeout, json }: RemoteArgs) -> anyhow::Result<Remote> {
        let channel = access.client(&server)?.timeout(timeout).channel().await?;
        Ok(Remote {
            transactions: TransactionsClient::new(channel.clone()).max_decoding_message_size(LARGEST_REPLY),
            platform: PlatformClient::new(channel.clone()).max_decoding_message_size(LARGEST_REPLY),
            operations: OperationsClient::new(channel).max_decoding_message_size(LARGEST_REPLY),
            stream: access.stream.unwrap_or_default(),
            json,
        })
    }

    pub fn streams(&self) -> pb::StreamsRequest {
        pb::StreamsRequest { stream: self.stream.clone() }
    }

    /// Without `--stream`, picks the one stream that has this topic, or this route or group.
    pub async fn infer_stream(&mut self, topic: Option<&str>, route: Option<&str>) -> anyhow::Result<()> {
        if !self.stream.is_empty() || topic.or(route).is_none() {
            return Ok(());
        }
        let mut streams = reply(self.operations.get_status(self.streams())).await?.streams;
        let has_choice = streams.len() > 1 && streams.iter().all(|stream| stream.name != "default");
        streams.retain(|stream| {
            let has_topic = topic.is_some() && stream.routes.iter().any(|it| it.topic.as_deref() == topic);
            let mut names = stream.routes.iter().map(|it| &it.name).chain(stream.groups.iter().map(|it| &it.route));
            has_topic || names.any(|name| Some(name.as_str()) == route)
        });
        match &*streams {
            [only] => self.stream = only.name.clone(),
            [] if has_choice => {
                anyhow::bail!("no stream has the topic or route {:?}", topic.or(route).unwrap_or_default())
            }
            _ => {}
        }
        Ok(())
    }

    pub fn show<T: Serialize>(&self, value: &T, for_people: impl FnOnce(&T) -> String) -> anyhow::Result<()> {
        show(self.json, value, for_people)
    }
}

/// A unary call's reply, or its error with the code and the outcome.
pub async fn reply<T>(call: impl Future<Output = tonic::Result<tonic::Response<T>>>) -> Result<T, Error> {
    Ok(call.await?.into_inner())
}
