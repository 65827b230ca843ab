//! The services: each method hands its request to the caller's operation.

use super::consume::Consume;
use super::conversation::{Conversation, Replies};
use super::session::Session;
use super::status_of;
use crate::api::Caller;
use tmc_engine::{JobState, Settlement};
use tmc_lifecycle::{Action, Code, Error, Outcome};
use tmc_proto as pb;
use tonic::{Request, Response, Status, Streaming};

pub struct Service;

fn admitted<T>(request: Request<T>) -> Result<(Caller, T), Status> {
    let (_, mut extensions, message) = request.into_parts();
    let caller = extensions.remove().ok_or_else(|| status_of(Error::new(Code::Forbidden, "no caller was admitted")))?;
    Ok((caller, message))
}

/// A line reads: the method with its request and reply, then the operation with its leading argument, if it has one.
macro_rules! service {
    (
        $service:path {
            $($method:ident($request:ident) -> $reply:ident = $operation:ident($($argument:expr)?);)*
        }
        $(stream $stream:ident -> $replies:ident = $conversation:ty;)?
    ) => {
        #[tonic::async_trait]
        impl $service for Service {
            $(async fn $method(&self, request: Request<pb::$request>) -> Result<Response<pb::$reply>, Status> {
                let (caller, request) = admitted(request)?;
                caller.$operation($($argument,)? request).await.map(Response::new).map_err(status_of)
            })*

            $(
                type $replies = Replies<<$conversation as Conversation>::Reply>;

                async fn $stream(
                    &self,
                    request: Request<Streaming<<$conversation as Conversation>::Request>>,
                ) -> Result<Response<Self::$replies>, Status> {
                    let (caller, frames) = admitted(request)?;
                    Ok(Response::new(<$conversation>::replies(caller, frames)))
                }
            )?
        }
    };
}

service! {
    pb::transactions_server::Transactions {
        prepare(PrepareRequest) -> TransactionSummary = prepare();
        commit(DecideRequest) -> TransactionSummary = decide(Outcome::Commit);
        rollback(DecideRequest) -> TransactionSummary = decide(Outcome::Rollback);
        batch(BatchRequest) -> BatchReply = decoded_batch();
        get(GetRequest) -> Transaction = get();
        list(ListRequest) -> ListReply = list();
        get_message(GetMessageRequest) -> Transaction = get_message();
        ack_message(MessageAck) -> TransactionSummary = ack_message();
        send_direct(Message) -> DirectReply = send_direct();
    }
    stream session -> SessionStream = Session;
}

service! {
    pb::queue_server::Queue {
        receive(ReceiveRequest) -> ReceiveReply = receive();
        ack(ReceiptsRequest) -> SettleReply = settle(Settlement::Ack);
        nack(NackRequest) -> SettleReply = nack();
        release(ReceiptsRequest) -> SettleReply = settle(Settlement::Release);
    }
    stream consume -> ConsumeStream = Consume;
}

service! {
    pb::operations_server::Operations {
        resend(ActionRequest) -> TransactionSummary = operate(Action::Resend);
        mark_dead(ActionRequest) -> TransactionSummary = operate(Action::MarkDead);
        discard(ActionRequest) -> TransactionSummary = operate(Action::Discard);
        check(ActionRequest) -> TransactionSummary = operate(Action::Check);
        release(ActionRequest) -> TransactionSummary = operate(Action::Release);
        dismiss(ActionRequest) -> TransactionSummary = operate(Action::Dismiss);
        delete(DeleteRequest) -> Transaction = delete();
        start_job(StartJobRequest) -> Job = start_job();
        get_job(JobRequest) -> Job = job();
        list_jobs(StreamsRequest) -> JobList = list_jobs();
        pause_job(JobRequest) -> Job = steer_job(JobState::Paused);
        resume_job(JobRequest) -> Job = steer_job(JobState::Running);
        cancel_job(JobRequest) -> Job = steer_job(JobState::Cancelled);
        list_routes(StreamsRequest) -> RouteList = list_routes();
        pause_route(RouteRequest) -> Route = set_paused(true);
        resume_route(RouteRequest) -> Route = set_paused(false);
        list_groups(GroupsRequest) -> GroupList = list_groups();
        rewind_group(RewindRequest) -> Group = rewind_group();
        delete_group(GroupRequest) -> Job = delete_group();
        get_status(StreamsRequest) -> ServerStatus = status();
        search(SearchRequest) -> SearchReply = search();
        list_causes(StreamsRequest) -> CauseList = list_causes();
        get_activity(StreamsRequest) -> Activity = activity();
        get_cluster(ClusterRequest) -> Cluster = cluster();
    }
}

service! {
    pb::platform_server::Platform {
        get_config(GetConfigRequest) -> Config = config();
        apply_config(ApplyConfigRequest) -> ConfigChange = apply_config();
        get_config_history(ConfigHistoryRequest) -> ConfigHistory = config_history();
        roll_back_config(RollBackConfigRequest) -> ConfigChange = roll_back_config();
        list_apps(ListAppsRequest) -> AppList = apps();
        sync_apps(SyncAppsRequest) -> ConfigChange = sync_apps();
        list_keys(ListKeysRequest) -> KeyList = keys();
        create_key(CreateKeyRequest) -> NewKey = create_key();
        rotate_key(EndKeyRequest) -> NewKey = rotate_key();
        revoke_key(EndKeyRequest) -> ConfigChange = revoke_key();
    }
}

impl Caller {
    async fn decoded_batch(&self, request: pb::BatchRequest) -> Result<pb::BatchReply, Error> {
        self.batch(&request.stream, request.calls.into_iter().map(Ok), self.decider(request.by, request.reason)?).await
    }
}
