//! Every call under `/v1`: where it is, and how its path and fields make the request that gRPC would send.

use super::forms::{self, Nothing};
use super::table::Method::{Delete, Get, Post};
use super::table::{Call, Table};
use tmc_engine::{JobState, Settlement};
use tmc_lifecycle::{Action, Outcome};
use tmc_proto as pb;

const STREAM: &str = "/v1/streams/{stream}";
const TRANSACTION: &str = "/v1/streams/{stream}/transactions/{id}";
const GROUP: &str = "/v1/topics/{topic}/groups/{group}";

pub fn all() -> Table {
    let mut table = Table::default();
    for add in [producing, reading, insight, consuming, acting, jobs, routes, groups, configuration, applications] {
        add(&mut table);
    }
    table
}

fn producing(table: &mut Table) {
    let call = Post.at(format!("{STREAM}/transactions"), "Prepare", "Store messages or, with `commit`, send them");
    let call = Call { creates: Some(|reply: &pb::TransactionSummary| reply.created), ..call };
    table.add(call, |caller, stream, form: forms::NewTransaction| async move {
        caller.prepare(pb::PrepareRequest { stream, transaction: Some(form.try_into()?) }).await
    });
    for (outcome, path, name, summary) in [
        (Outcome::Commit, "commit", "Commit", "Make the messages deliverable"),
        (Outcome::Rollback, "rollback", "Rollback", "Make sure that the messages are never delivered"),
    ] {
        let call = Post.at(format!("{TRANSACTION}/{path}"), name, summary);
        table.add(call, move |caller, (stream, id), fields| async move {
            caller.decide(outcome, pb::DecideRequest { stream, id, ..fields }).await
        });
    }
    let call = Post.at(format!("{STREAM}/batch"), "Batch", "Apply calls in order, each with its own result");
    table.add(call, |caller, stream: String, form: forms::BatchRequest| async move {
        let by = caller.decider(form.by, form.reason)?;
        caller.batch(&stream, form.calls.into_iter().map(pb::Call::try_from), by).await
    });
    let call = Post.at("/v1/direct", "SendDirect", "Send straight to the topic's routes, with no storing");
    table.add(call, |caller, (), form: forms::Message| async move { caller.send_direct(form.try_into()?).await });
}

fn reading(table: &mut Table) {
    let call = Get.at(TRANSACTION, "Get", "A transaction with its messages, their routes and its timeline");
    table.add(call, |caller, (stream, id), Nothing {}| async move { caller.get(pb::GetRequest { stream, id }).await });
    let call = Get.at(format!("{STREAM}/transactions"), "List", "List transactions, newest first");
    table.add(call, |caller, stream, fields| async move { caller.list(pb::ListRequest { stream, ..fields }).await });
    let call = Get.at("/v1/messages/{id}", "GetMessage", "The transaction that holds a message");
    table.add(call, |caller, id, Nothing {}| async move { caller.get_message(pb::GetMessageRequest { id }).await });
    let call = Get.at("/v1/status", "GetStatus", "How the streams are doing, and what needs a person");
    table.add(call, |caller, (), Nothing {}| async move { caller.status(Default::default()).await });
    let call = Get.at("/v1/cluster", "GetCluster", "The nodes, and which of them owns which stream");
    table.add(call, |caller, (), Nothing {}| async move { caller.cluster(pb::ClusterRequest {}).await });
    let call = Get.at(format!("{STREAM}/status"), "GetStreamStatus", "The status of one stream");
    table.add(call, |caller, stream, Nothing {}| async move { caller.status(pb::StreamsRequest { stream }).await });
}

fn insight(table: &mut Table) {
    let call = Get.at("/v1/transactions", "Search", "Find transactions in any stream, newest first");
    table.add(call, |caller, (), fields| async move { caller.search(fields).await });
    let call = Get.at("/v1/causes", "ListCauses", "The dead messages of each route, grouped by cause");
    table.add(call, |caller, (), Nothing {}| async move { caller.list_causes(Default::default()).await });
    let call = Get.at("/v1/activity", "GetActivity", "Rates, latency and backlog over the last ten minutes");
    table.add(call, |caller, (), Nothing {}| async move { caller.activity(Default::default()).await });
}

fn consuming(table: &mut Table) {
    let call = Post.at(format!("{GROUP}/receive"), "Receive", "Lease messages of the built-in queue");
    table.add(call, |caller, (topic, group), fields| async move {
        caller.receive(pb::ReceiveRequest { topic, group, ..fields }).await
    });
    let call = Post.at(format!("{GROUP}/ack"), "Ack", "Finish with received messages");
    table.add(call, |caller, (topic, group), fields| async move {
        caller.settle(Settlement::Ack, pb::ReceiptsRequest { topic, group, ..fields }).await
    });
    let call = Post.at(format!("{GROUP}/nack"), "Nack", "Give received messages back, spending an attempt");
    table.add(call, |caller, (topic, group), fields| async move {
        caller.nack(pb::NackRequest { topic, group, ..fields }).await
    });
    let call = Post.at(format!("{GROUP}/release"), "ReleaseMessages", "Give messages back, spending no attempt");
    table.add(call, |caller, (topic, group), fields| async move {
        caller.settle(Settlement::Release, pb::ReceiptsRequest { topic, group, ..fields }).await
    });
    let call = Post.at("/v1/messages/{id}/ack", "AckMessage", "The consumer's own ack, for `confirm = \"consumer\"`");
    table.add(call, |caller, id, fields| async move { caller.ack_message(pb::MessageAck { id, ..fields }).await });
}

fn acting(table: &mut Table) {
    for (action, name, summary) in [
        (Action::Resend, "Resend", "Send the dead deliveries again or, if there are none, the delivered ones"),
        (Action::MarkDead, "MarkDead", "Give up on pending deliveries"),
        (Action::Discard, "Discard", "Finish dead deliveries without sending them"),
        (Action::Check, "Check", "Make the next check-back due now"),
        (Action::Release, "Release", "Close a conflict by sending the messages as a new transaction"),
        (Action::Dismiss, "Dismiss", "Close a conflict, and send nothing"),
    ] {
        let call = Post.at(format!("{TRANSACTION}/{}", action.name()), name, summary);
        table.add(call, move |caller, (stream, id), fields| async move {
            caller.operate(action, pb::ActionRequest { stream, id, ..fields }).await
        });
    }
    let call = Delete.at(TRANSACTION, "Delete", "Delete a transaction, and answer with it as it was");
    table.add(call, |caller, (stream, id), fields| async move {
        caller.delete(pb::DeleteRequest { stream, id, ..fields }).await
    });
}

fn jobs(table: &mut Table) {
    let call = Post.at(format!("{STREAM}/jobs"), "StartJob", "Start a replay, or an action on many transactions");
    table.add(call, |caller, stream, fields| async move {
        caller.start_job(pb::StartJobRequest { stream, ..fields }).await
    });
    let call = Get.at(format!("{STREAM}/jobs"), "ListJobs", "The unfinished jobs, and the latest that ended");
    table.add(call, |caller, stream, Nothing {}| async move { caller.list_jobs(pb::StreamsRequest { stream }).await });
    let call = Get.at(format!("{STREAM}/jobs/{{id}}"), "GetJob", "A job and its progress");
    table.add(call, |caller, (stream, id), Nothing {}| async move { caller.job(pb::JobRequest { stream, id }).await });
    for (state, path, name, summary) in [
        (JobState::Paused, "pause", "PauseJob", "Pause a job"),
        (JobState::Running, "resume", "ResumeJob", "Resume a job where it stopped"),
        (JobState::Cancelled, "cancel", "CancelJob", "End a job for good"),
    ] {
        let call = Post.at(format!("{STREAM}/jobs/{{id}}/{path}"), name, summary);
        table.add(call, move |caller, (stream, id), Nothing {}| async move {
            caller.steer_job(state, pb::JobRequest { stream, id }).await
        });
    }
}

fn routes(table: &mut Table) {
    let call = Get.at(format!("{STREAM}/routes"), "ListRoutes", "The routes, with their backlogs and outages");
    table
        .add(call, |caller, stream, Nothing {}| async move { caller.list_routes(pb::StreamsRequest { stream }).await });
    // A route's name has slashes, which proxies rewrite in a path, so it goes in the body.
    for (paused, path, name, summary) in [
        (true, "pause", "PauseRoute", "Stop delivery on a route, or to a group"),
        (false, "resume", "ResumeRoute", "Restart delivery on a route, or to a group"),
    ] {
        let call = Post.at(format!("{STREAM}/routes/{path}"), name, summary);
        table.add(call, move |caller, stream, fields| async move {
            caller.set_paused(paused, pb::RouteRequest { stream, ..fields }).await
        });
    }
}

fn groups(table: &mut Table) {
    let call = Get.at("/v1/groups", "ListGroups", "The groups of every topic");
    table.add(call, |caller, (), Nothing {}| async move { caller.list_groups(Default::default()).await });
    let call = Get.at("/v1/topics/{topic}/groups", "ListTopicGroups", "The groups of one topic");
    table.add(call, |caller, topic, Nothing {}| async move { caller.list_groups(pb::GroupsRequest { topic }).await });
    let call = Post.at(format!("{GROUP}/rewind"), "RewindGroup", "Make a group read again what is kept");
    table.add(call, |caller, (topic, group), fields| async move {
        caller.rewind_group(pb::RewindRequest { topic, group, ..fields }).await
    });
    let call = Delete.at(GROUP, "DeleteGroup", "Delete a group, and answer with the job that clears up after it");
    table.add(call, |caller, (topic, group), fields| async move {
        caller.delete_group(pb::GroupRequest { topic, group, ..fields }).await
    });
}

fn configuration(table: &mut Table) {
    let call = Get.at("/v1/config", "GetConfig", "The configuration that runs, with its secrets hidden");
    table.add(call, |caller, (), Nothing {}| async move { caller.config(pb::GetConfigRequest {}).await });
    let call = Post.at("/v1/config", "ApplyConfig", "Replace the configuration, or change single entries of it");
    table.add(call, |caller, (), fields| async move { caller.apply_config(fields).await });
    let call = Get.at("/v1/config/history", "GetConfigHistory", "Who changed what and why, newest first");
    table.add(call, |caller, (), fields| async move { caller.config_history(fields).await });
    let call = Post.at("/v1/config/rollback", "RollBackConfig", "Make an earlier version the next one");
    table.add(call, |caller, (), fields| async move { caller.roll_back_config(fields).await });
}

fn applications(table: &mut Table) {
    let call = Get.at("/v1/apps", "ListApps", "The applications, with their owners and quotas");
    table.add(call, |caller, (), Nothing {}| async move { caller.apps(pb::ListAppsRequest {}).await });
    let call = Post.at("/v1/apps/sync", "SyncApps", "Import from the CMDB now");
    table.add(call, |caller, (), fields| async move { caller.sync_apps(fields).await });
    let call = Get.at("/v1/keys", "ListKeys", "The keys' ids and holders");
    table.add(call, |caller, (), Nothing {}| async move { caller.keys(pb::ListKeysRequest {}).await });
    let call = Post.at("/v1/keys", "CreateKey", "Make a key, which only this reply shows");
    table.add(call, |caller, (), fields| async move { caller.create_key(fields).await });
    let call = Post.at("/v1/keys/{id}/rotate", "RotateKey", "Make a key's successor, and end the key after a grace");
    table.add(call, |caller, id, fields| async move { caller.rotate_key(pb::EndKeyRequest { id, ..fields }).await });
    let call = Delete.at("/v1/keys/{id}", "RevokeKey", "End a key");
    table.add(call, |caller, id, fields| async move { caller.revoke_key(pb::EndKeyRequest { id, ..fields }).await });
}
