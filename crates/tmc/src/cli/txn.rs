//! `tmc txn` and `tmc message`.

use super::remote::{Remote, reply};
use super::{ActorArgs, moment, output, views};
use anyhow::{Context, bail};
use clap::{ArgGroup, Args, Subcommand};
use itertools::Itertools;
use tmc_lifecycle::limits;
use tmc_proto as pb;

/// How many transactions that share a business key are named in the error.
const NAMESAKES: u32 = 10;

#[derive(Subcommand)]
pub enum Verb {
    /// Show a transaction with its messages, their routes and its timeline
    Get(Which),
    /// List transactions, newest first
    List(ListArgs),
    /// Commit an undecided transaction by hand
    Commit(Whole),
    /// Roll back an undecided transaction by hand
    Rollback(Whole),
    /// Make the next check-back due now
    Check(Whole),
    /// Send the dead deliveries again or, if there are none, the delivered ones
    Resend(Narrowed),
    /// Give up on pending deliveries
    MarkDead(Narrowed),
    /// Finish dead deliveries without sending them
    Discard(Narrowed),
    /// Delete a transaction
    Delete {
        #[command(flatten)]
        whole: Whole,
        /// Delete it even if it is unfinished
        #[arg(long)]
        force: bool,
    },
    /// Close a conflict by sending the messages as a new transaction
    Release(Whole),
    /// Close a conflict, and send nothing
    Dismiss(Whole),
}

#[derive(Args)]
#[command(group(ArgGroup::new("which").required(true).multiple(true).args(["id", "message", "business_key"])))]
pub struct Which {
    /// The transaction's id
    id: Option<String>,
    /// The transaction that holds this message. Resend, mark-dead and discard act on that message alone
    #[arg(long, value_name = "ID")]
    message: Option<String>,
    /// The one transaction with this business key
    #[arg(long, value_name = "KEY", conflicts_with = "id")]
    business_key: Option<String>,
}

#[derive(Args)]
pub struct Whole {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    actor: ActorArgs,
}

#[derive(Args)]
pub struct Narrowed {
    #[command(flatten)]
    whole: Whole,
    /// Act on this route or group alone
    #[arg(long, value_name = "NAME")]
    route: Option<String>,
}

#[derive(Args)]
pub struct ListArgs {
    /// prepared, in_doubt, committed, dead, delivered, rolled_back or discarded
    #[arg(long)]
    state: Option<String>,
    #[arg(long, value_name = "KEY")]
    business_key: Option<String>,
    #[command(flatten)]
    range: Range,
    /// Only those with an open conflict
    #[arg(long)]
    conflict: bool,
    /// How many at most
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    limit: u32,
    /// Go on from where an earlier listing ended
    #[arg(long)]
    cursor: Option<String>,
}

/// Narrows a listing or a job.
#[derive(Args)]
pub struct Range {
    #[arg(long)]
    pub topic: Option<String>,
    /// A route or group
    #[arg(long, value_name = "NAME")]
    pub route: Option<String>,
    /// Prepared at or after this time, or this long ago
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub since: Option<String>,
    /// Prepared before this time, or this long ago
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub until: Option<String>,
}

impl Verb {
    pub async fn run(self, remote: &mut Remote) -> anyhow::Result<()> {
        let mut calls = remote.operations.clone();
        let summary = match self {
            Verb::Get(which) => return which.find(remote).await.and_then(|it| remote.show(&it, views::transaction)),
            Verb::List(args) => return args.run(remote).await,
            Verb::Delete { whole, force } => {
                let pb::ActionRequest { stream, id, by, reason, .. } = whole.request(remote, Some("Delete")).await?;
                let deleted = reply(calls.delete(pb::DeleteRequest { stream, id, by, reason, force: Some(force) }));
                return remote.show(&deleted.await?, |it| output::escaped(&format!("{}  deleted", it.id)));
            }
            Verb::Commit(whole) => {
                let request = decision(whole.request(remote, Some("Commit")).await?);
                reply(remote.transactions.commit(request)).await
            }
            Verb::Rollback(whole) => {
                let request = decision(whole.request(remote, Some("Roll back")).await?);
                reply(remote.transactions.rollback(request)).await
            }
            Verb::Check(it) => reply(calls.check(it.request(remote, None).await?)).await,
            Verb::Release(it) => reply(calls.release(it.request(remote, Some("Send the messages of")).await?)).await,
            Verb::Dismiss(it) => reply(calls.dismiss(it.request(remote, Some("Dismiss the conflict of")).await?)).await,
            Verb::Resend(it) => reply(calls.resend(it.request(remote, None).await?)).await,
            Verb::MarkDead(it) => reply(calls.mark_dead(it.request(remote, None).await?)).await,
            Verb::Discard(it) => {
                reply(calls.discard(it.request(remote, Some("Discard dead deliveries of")).await?)).await
            }
        };
        remote.show(&summary?, views::summary)
    }
}

fn decision(pb::ActionRequest { stream, id, by, reason, .. }: pb::ActionRequest) -> pb::DecideRequest {
    pb::DecideRequest { stream, id, by, reason }
}

impl Which {
    async fn find(&self, remote: &mut Remote) -> anyhow::Result<pb::Transaction> {
        let id = match (&self.id, &self.business_key) {
            (_, Some(key)) => id_of_business_key(remote, key).await?,
            (Some(id), None) => id.clone(),
            (None, None) => return find_message(remote, self.message.clone().unwrap_or_default()).await,
        };
        let found = reply(remote.transactions.get(pb::GetRequest { stream: remote.stream.clone(), id })).await?;
        if let Some(message) = &self.message {
            pick_message(&found, message)?;
        }
        Ok(found)
    }
}

async fn find_message(remote: &mut Remote, id: String) -> anyhow::Result<pb::Transaction> {
    let found = reply(remote.transactions.get_message(pb::GetMessageRequest { id })).await?;
    if !remote.stream.is_empty() && remote.stream != found.stream {
        bail!("the message is in the stream {:?}, not {:?}", found.stream, remote.stream);
    }
    Ok(found)
}

fn pick_message<'a>(transaction: &'a pb::Transaction, id: &str) -> anyhow::Result<&'a pb::StoredMessage> {
    let message = transaction.messages.iter().find(|message| message.id.eq_ignore_ascii_case(id));
    message.with_context(|| format!("the transaction {:?} has no message {id:?}", transaction.id))
}

async fn id_of_business_key(remote: &mut Remote, key: &str) -> anyhow::Result<String> {
    let request = pb::ListRequest { business_key: Some(key.into()), ..Default::default() };
    match &*list(remote, request, NAMESAKES).await?.transactions {
        [] => bail!("no transaction has the business key {key:?}"),
        [only] => Ok(only.id.clone()),
        several => {
            let ids = several.iter().map(|it| format!("{} ({})", it.id, it.state)).join(", ");
            bail!("several transactions have the business key {key:?}, so name one by its id: {ids}")
        }
    }
}

impl Whole {
    /// Finds the transaction and, with `deed`, asks whether to go ahead.
    async fn request(self, remote: &mut Remote, deed: Option<&str>) -> anyhow::Result<pb::ActionRequest> {
        let pb::Transaction { stream, id, state, .. } = self.which.find(remote).await?;
        if let Some(deed) = deed {
            self.actor.confirm(&format!("{deed} the transaction {id:?}, which is {state}? This cannot be undone."))?;
        }
        Ok(pb::ActionRequest { stream, id, by: self.actor.by(), reason: self.actor.reason, message: None, route: None })
    }
}

impl Narrowed {
    async fn request(self, remote: &mut Remote, deed: Option<&str>) -> anyhow::Result<pb::ActionRequest> {
        let message = self.whole.which.message.clone();
        Ok(pb::ActionRequest { message, route: self.route, ..self.whole.request(remote, deed).await? })
    }
}

impl ListArgs {
    async fn run(self, remote: &mut Remote) -> anyhow::Result<()> {
        let ListArgs { state, business_key, range: Range { topic, route, since, until }, conflict, limit, cursor } =
            self;
        remote.infer_stream(topic.as_deref(), route.as_deref()).await?;
        let conflict = conflict.then_some(true);
        let request =
            pb::ListRequest { state, business_key, topic, route, conflict, since, until, cursor, ..Default::default() };
        let found = list(remote, request, limit).await?;
        remote.show(&found, |found| views::listing(&found.transactions))?;
        if let Some(next) = found.next {
            output::note(&format!("There may be more: raise --limit, or go on with --cursor {next}"));
        }
        Ok(())
    }
}

/// Goes through pages, which can be short or empty, until it has `limit` transactions or all there are.
pub async fn list(remote: &mut Remote, mut request: pb::ListRequest, limit: u32) -> anyhow::Result<pb::ListReply> {
    let mut transactions = Vec::new();
    request.stream = remote.stream.clone();
    loop {
        request.limit = Some((limit as usize - transactions.len()).min(limits::PAGE) as u32);
        let page = reply(remote.transactions.list(request.clone())).await?;
        transactions.extend(page.transactions);
        if page.next.is_none() || transactions.len() >= limit as usize {
            return Ok(pb::ListReply { transactions, next: page.next });
        }
        request.cursor = page.next;
    }
}

#[derive(Subcommand)]
pub enum MessageVerb {
    /// Show a message and its state on each route
    Get {
        /// The message's id, which a destination gives in the header `tmc-id`
        id: String,
    },
    /// Give the consumer's own ack, on a route with `confirm = "consumer"`
    Ack {
        /// The message's id
        id: String,
        /// Needed when several routes wait for an ack of this message
        #[arg(long, value_name = "NAME")]
        route: Option<String>,
    },
}

impl MessageVerb {
    pub async fn run(self, remote: &mut Remote) -> anyhow::Result<()> {
        match self {
            MessageVerb::Get { id } => {
                let transaction = find_message(remote, id.clone()).await?;
                remote.show(&views::Placed::of(&transaction, pick_message(&transaction, &id)?), views::placed)
            }
            MessageVerb::Ack { id, route } => {
                let summary = reply(remote.transactions.ack_message(pb::MessageAck { id, route })).await?;
                remote.show(&summary, views::summary)
            }
        }
    }
}
