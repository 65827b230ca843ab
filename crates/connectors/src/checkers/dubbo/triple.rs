use super::{CONNECT_WITHIN, Question, REPLY_BYTES};
use parking_lot::Mutex;
use std::error::Error;
use tmc_dubbo::GENERIC_METHOD;
use tmc_dubbo::classic::Reply;
use tmc_dubbo::hessian::Value;
use tmc_dubbo::triple::{self, Codec, EXCEPTION_HEADER, GROUP_HEADER, VERSION_HEADER};
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request};

const TYPES: [&str; 3] = ["java.lang.String", "[Ljava.lang.String;", "[Ljava.lang.Object;"];

/// A channel is kept only once a call on it is answered, so one that has gone silent is not used again.
#[derive(Default)]
pub struct Line {
    idle: Mutex<Option<Channel>>,
}

impl Line {
    pub async fn ask(&self, address: &str, question: Question<'_>) -> Result<Reply, String> {
        self.call(address, question).await.map_err(|error| {
            let causes = std::iter::successors(Some(&*error as &dyn Error), |&error| error.source());
            causes.last().map(ToString::to_string).unwrap_or_default()
        })
    }

    async fn call(&self, address: &str, question: Question<'_>) -> Result<Reply, Box<dyn Error + Send + Sync>> {
        let Question { path, group, version, attachments, arguments } = question;
        let mut request = Request::new(triple::wrap(arguments, &TYPES));
        let of_service = [group.map(|it| (GROUP_HEADER, it)), version.map(|it| (VERSION_HEADER, it))];
        for (name, value) in attachments.into_iter().chain(of_service.into_iter().flatten()) {
            request.metadata_mut().insert(name, value.parse()?);
        }
        let (idle, path) = (self.idle.lock().take(), format!("/{path}/{GENERIC_METHOD}").parse()?);
        let channel = match idle {
            Some(channel) => channel,
            None => {
                Endpoint::from_shared(format!("http://{address}"))?.connect_timeout(CONNECT_WITHIN).connect().await?
            }
        };
        let mut grpc = Grpc::new(channel.clone()).max_decoding_message_size(REPLY_BYTES);
        grpc.ready().await?;
        let reply = match grpc.unary(request, path, Codec).await {
            Err(status) if status.source().is_some() => return Err(status.into()),
            // This is how Triple carries what the service threw.
            Err(status) if status.code() == Code::Unknown => {
                Reply::Threw(Value::map([("detailMessage", status.message())]))
            }
            Err(status) => Reply::Failed(format!("{:?}: {}", status.code(), status.message())),
            Ok(response) => {
                let value = triple::unwrap(response.get_ref())?.pop().unwrap_or(Value::Null);
                let has_thrown = response.metadata().get(EXCEPTION_HEADER).is_some_and(|code| code != "0");
                if has_thrown { Reply::Threw(value) } else { Reply::Returned(value) }
            }
        };
        *self.idle.lock() = Some(channel);
        Ok(reply)
    }
}
