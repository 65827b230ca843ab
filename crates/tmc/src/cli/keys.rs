//! `tmc key`. A new key goes to stdout alone, so that a script can take it.

use super::offline::OfflineArgs;
use super::output::{note, or_dash, table};
use super::remote::{Remote, RemoteArgs, reply};
use super::{ActorArgs, config};
use crate::api::{KeyHash, owner_of};
use crate::live::{Operation, Request};
use anyhow::anyhow;
use tmc_proto as pb;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Make a key for --app or --operator, which is made too if it does not exist. Make an admin's first
    Create {
        /// The operator who gets the key
        #[arg(long, value_name = "NAME")]
        operator: Option<String>,
        /// A new operator's role: viewer, or admin by default
        #[arg(long)]
        role: Option<String>,
        #[command(flatten)]
        actor: ActorArgs,
        #[command(flatten)]
        offline: OfflineArgs,
    },
    /// List the keys' ids and holders
    List,
    /// Make a key's successor, and end the key after a grace
    Rotate(Ending),
    /// End a key, and the sessions that were opened with it
    Revoke(Ending),
}

#[derive(clap::Args)]
pub struct Ending {
    /// As `tmc key list` shows it
    id: String,
    /// How long the key goes on working [default: 24h for a rotation, none for a revocation]
    #[arg(long, value_name = "DURATION")]
    grace: Option<String>,
    #[command(flatten)]
    actor: ActorArgs,
}

impl From<Ending> for pb::EndKeyRequest {
    fn from(Ending { id, grace, actor }: Ending) -> pb::EndKeyRequest {
        pb::EndKeyRequest { id, grace, by: actor.by(), reason: actor.reason }
    }
}

impl Verb {
    pub async fn run(self, mut remote: RemoteArgs) -> anyhow::Result<()> {
        // Here it names a holder, who need not exist yet.
        let app = remote.access.app.take();
        match self {
            Verb::Create { operator, role, actor, offline } => {
                let request =
                    pb::CreateKeyRequest { app, operator, role, by: actor.by(), reason: actor.reason.clone() };
                let owner = owner_of(&request).map_err(|error| anyhow!(error.detail.replace(" `", " `--")))?;
                if offline.is_given() {
                    let (hash, key) = KeyHash::of_a_new_key();
                    let request =
                        Request { operation: Operation::CreateKey(hash, owner), actor: actor.actor(), force: false };
                    let warnings = offline.change(request, false).await?.warnings;
                    return remote.show(&pb::NewKey { id: hash.id(), key, warnings }, new_key);
                }
                let mut remote = Remote::connect(remote).await?;
                let made = reply(remote.platform.create_key(request)).await?;
                remote.show(&made, new_key)
            }
            Verb::List => {
                let mut remote = Remote::connect(remote).await?;
                let mut list = reply(remote.platform.list_keys(pb::ListKeysRequest {})).await?;
                list.keys.retain(|key| app.is_none() || key.app == app);
                remote.show(&list, |list| {
                    table(&["ID", "APP", "OPERATOR", "ROLE", "MADE", "ENDS"], list.keys.iter().map(row))
                })
            }
            Verb::Rotate(ending) => {
                let mut remote = Remote::connect(remote).await?;
                let made = reply(remote.platform.rotate_key(pb::EndKeyRequest::from(ending))).await?;
                remote.show(&made, new_key)
            }
            Verb::Revoke(ending) => {
                let mut remote = Remote::connect(remote).await?;
                let change = reply(remote.platform.revoke_key(pb::EndKeyRequest::from(ending))).await?;
                config::show(&remote, &change)
            }
        }
    }
}

fn new_key(pb::NewKey { id, key, warnings }: &pb::NewKey) -> String {
    warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
    note(&format!("The key has the id {id}. TMC keeps only its hash, so this is the one time that it is shown."));
    key.clone()
}

fn row(key: &pb::Key) -> [String; 6] {
    let made = key.created_at.clone().unwrap_or("in the configuration".into());
    let ends = if key.revoked { "ended".into() } else { or_dash(&key.expires_at) };
    [key.id.clone(), or_dash(&key.app), or_dash(&key.operator), or_dash(&key.role), made, ends]
}
