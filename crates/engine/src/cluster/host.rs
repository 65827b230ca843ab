//! Answering a node that has connected to this one.

use super::lobby::Taken;
use super::wire::{self, Answered, Connection, GREETING_TIME, Miss, Request};
use super::{Party, Tenancy};
use crate::{Call, Stream};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use tmc_lifecycle::Error;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;

/// A guest reaches only the streams of the data source whose secret it knows.
pub async fn host(mut connection: impl Connection, tenancies: &[Arc<Tenancy>]) -> io::Result<()> {
    let Some(me) = tenancies.first().map(|first| &first.source.me) else { return Ok(()) };
    let secrets = tenancies.iter().filter_map(|it| Some((it.source.secret()?, it)));
    let welcome = wire::welcome(&mut connection, me.id, secrets, me.membership.network.nonce());
    let Tenancy { source, streams } = &**timeout(GREETING_TIME, welcome).await??;

    let (_guest, (answers, outgoing)) = (source.me.guests.token(), mpsc::unbounded_channel());
    let (mut running, mut cancels) = (JoinSet::new(), BTreeMap::new());
    let take = |number, request: Bytes| {
        while let Some(ended) = running.try_join_next() {
            ended.into_iter().for_each(|number| drop(cancels.remove(&number)));
        }
        let request = postcard::from_bytes(&request)?;
        if let Request::Cancel = request {
            cancels.remove(&number);
            return Ok(());
        }
        let (cancel, cancelled) = oneshot::channel::<()>();
        let answering = begin(request, number, &streams.get()).inspect_err(|_| source.ring());
        let (answers, missed) = (answers.clone(), move |miss| wire::frame(number, &Answered::<()>::Err(miss)));
        cancels.insert(number, cancel);
        running.spawn(async move {
            let _ = answers.send(match answering {
                Ok(answering) => tokio::select! {
                    biased;
                    answer = answering => answer,
                    _ = cancelled => missed(Miss::Lost("it was cancelled".into())),
                },
                Err(miss) => missed(miss),
            });
            number
        });
        Ok(())
    };
    source.retired.run_until_cancelled(wire::converse(connection, outgoing, take)).await.unwrap_or(Ok(()))
}

/// Queues calls at once, so that they keep their order.
fn begin(
    request: Request<'static>,
    number: u64,
    streams: &BTreeMap<u64, Stream>,
) -> Answered<BoxFuture<'static, Bytes>> {
    let find = |key| streams.get(&key).cloned().ok_or_else(|| Miss::NotHere("its owner does not know it".into()));
    Ok(match request {
        Request::Calls { stream, term, parties } => {
            let taken = take_calls(&find(stream)?, term, parties.into_iter().map(|calls| calls.into_owned()))?;
            taken.map(move |taken| wire::frame(number, &Answered::Ok(taken))).boxed()
        }
        Request::Ask { stream, question } => {
            let stream = find(stream)?;
            stream.shared.mailbox.term().map_err(Miss::NotHere)?;
            async move { question.answer_peer(&stream, number).await }.boxed()
        }
        Request::Check { stream, records } => {
            let stream = find(stream)?;
            async move { wire::frame(number, &Answered::Ok(stream.check_for_owner(&records).await)) }.boxed()
        }
        Request::CheckAtSwitchboard { stream, records } => {
            let stream = find(stream)?;
            async move { wire::frame(number, &Answered::Ok(stream.check_at_switchboard(&records).await)) }.boxed()
        }
        Request::SwitchboardAddress { stream } => {
            std::future::ready(wire::frame(number, &Answered::Ok(find(stream)?.switchboard_address()))).boxed()
        }
        Request::Offer { stream, node } => find(stream)?.borrow_checkers(node).map(|never| match never {}).boxed(),
        Request::Served | Request::Cancel => {
            let served = Vec::from_iter(streams.iter().filter(|(_, it)| it.is_served_here()).map(|(key, _)| *key));
            std::future::ready(wire::frame(number, &Answered::Ok(served))).boxed()
        }
    })
}

/// Takes all of the parties or none.
fn take_calls<Parties: Iterator<Item = Vec<Result<Call, Error>>>>(
    stream: &Stream,
    term: Option<u64>,
    parties: Parties,
) -> Answered<impl Future<Output = Taken> + use<Parties>> {
    let (parties, replies): (Vec<Party>, Vec<_>) = parties.map(|calls| stream.gather(calls)).unzip();
    let entrance = stream.shared.mailbox.entrance().map_err(Miss::NotHere)?;
    let taken_in = entrance.term();
    if term.is_some_and(|term| term != taken_in) {
        return Err(Miss::NotHere("its owner has started it afresh".into()));
    }
    let posted = entrance.post_all(parties.into_iter().map(Party::into_work));
    let replies = join_all(replies.into_iter().map(|replies| replies.after(posted.clone())));
    Ok(replies.map(move |replies| (taken_in, replies)))
}
