//! The Dubbo front end: the calls of `sdks/dubbo`, whichever protocol brought them.

mod forms;
mod targets;
mod views;

pub use targets::Targets;
pub use views::Style;

use crate::api::{Api, Caller, call_of};
use forms::Form;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use std::net::IpAddr;
use std::sync::Arc;
use tmc_dubbo::GENERIC_METHOD;
use tmc_dubbo::hessian::Value;
use tmc_engine::{Call, Stream, Summary};
use tmc_lifecycle::{Action, Code, Error, Outcome};
use tmc_proto as pb;

pub const INTERFACE: &str = "tmc.dubbo.MessageService";
/// A reference can set this attachment once for all calls, and Dubbo never passes it on to the next service.
pub const KEY_ATTACHMENT: &str = "token";

const ACTIONS: [(&str, Action); 6] = [
    ("resend", Action::Resend),
    ("markDead", Action::MarkDead),
    ("discard", Action::Discard),
    ("check", Action::Check),
    ("release", Action::Release),
    ("dismiss", Action::Dismiss),
];

pub struct Invocation<'a> {
    pub service: &'a str,
    pub method: &'a str,
    pub arguments: &'a [Value],
    pub key: Option<&'a str>,
    pub peer: IpAddr,
    pub trace: Option<Arc<tmc_lifecycle::TraceContext>>,
}

/// What the Java method returns for a call that succeeded.
pub type Returns = fn(Summary) -> Value;

pub enum Work {
    /// It can go to its stream together with others.
    Call(Stream, Call, Returns),
    Other(BoxFuture<'static, Result<Value, Error>>),
}

impl Work {
    fn other<T: 'static>(work: impl Future<Output = Result<T, Error>> + Send + 'static, view: fn(T) -> Value) -> Work {
        Work::Other(work.map_ok(view).boxed())
    }

    pub async fn run(self) -> Result<Value, Error> {
        match self {
            Work::Call(stream, call, returns) => stream.call(call).await.map(returns),
            Work::Other(work) => work.await,
        }
    }
}

pub struct MessageService {
    pub api: Arc<Api>,
}

impl MessageService {
    pub fn translate(&self, mut invocation: Invocation) -> (Style, Result<Work, Error>) {
        let mut style = Style::Typed;
        if let (GENERIC_METHOD | "$invokeAsync", [Value::Text(method), _, arguments]) =
            (invocation.method, invocation.arguments)
        {
            (style, invocation.method) = (Style::Generic, method);
            invocation.arguments = arguments.as_list().unwrap_or_default();
        }
        (style, self.work_for(&invocation))
    }

    fn work_for(&self, invocation: &Invocation) -> Result<Work, Error> {
        if invocation.service != INTERFACE {
            let detail = format!("TMC serves {INTERFACE}, and not {:?}", invocation.service);
            return Err(Error::new(Code::UnknownCall, detail));
        }
        let admit = |app| Caller::admit_by_attachment(&self.api, invocation.key, app);
        let operator = |operation| {
            let form = Form::of_operation(operation)?;
            Ok::<_, Error>((admit(form.text("application")?)?, form.action()?, form.flag("force")?))
        };
        let state = |summary: pb::TransactionSummary| summary.state.into();
        Ok(match (invocation.method, invocation.arguments) {
            ("prepare", message @ [_]) => self.prepare(invocation, message)?,
            ("prepareAll", [Value::List(messages)]) => self.prepare(invocation, messages)?,
            (method @ ("commit" | "rollback" | "get"), [app, stream, id]) => {
                let caller = admit(forms::text("application", app)?)?;
                let stream = forms::text("stream", stream)?.unwrap_or_default();
                let id = forms::text("id", id)?.unwrap_or_default().into();
                if method == "get" {
                    let request = pb::GetRequest { stream: stream.into(), id };
                    return Ok(Work::other(async move { caller.get(request).await }, views::transaction));
                }
                let outcome = if method == "commit" { Outcome::Commit } else { Outcome::Rollback };
                let call = Call::Decide { id, outcome, by: caller.decider(None, None)? };
                Work::Call(caller.stream(stream)?.clone(), call, |_| Value::Null)
            }
            ("list", [query]) => {
                let form = Form::of_query(query)?;
                let (caller, request) = (admit(form.text("application")?)?, form.query()?);
                Work::other(async move { caller.list(request).await }, views::page)
            }
            (method @ ("forceCommit" | "forceRollback"), [operation]) => {
                let (caller, pb::ActionRequest { stream, id, by, reason, .. }, _) = operator(operation)?;
                let outcome = if method == "forceCommit" { Outcome::Commit } else { Outcome::Rollback };
                let call = Call::Decide { id, outcome, by: Some(Box::new(caller.actor(by, reason)?)) };
                Work::Call(caller.stream(&stream)?.clone(), call, |summary| summary.state.name().into())
            }
            ("delete", [operation]) => {
                let (caller, pb::ActionRequest { stream, id, by, reason, .. }, force) = operator(operation)?;
                let request = pb::DeleteRequest { stream, id, by, reason, force };
                Work::other(async move { caller.delete(request).await }, views::transaction)
            }
            ("resendDead", [operation]) => {
                let (caller, pb::ActionRequest { stream, id, by, reason, route, message }, _) = operator(operation)?;
                if !id.is_empty() || message.is_some() {
                    return Err(Error::new(
                        Code::InvalidField,
                        "`resendDead` takes no `id` or `message`; use `resend`",
                    ));
                }
                let request =
                    pb::StartJobRequest { stream, task: "resend".into(), route, by, reason, ..<_>::default() };
                Work::other(async move { caller.start_job(request).await }, |job| Value::Long(job.id.into()))
            }
            // Every Dubbo service answers this, and health checks use it.
            ("$echo", [text @ (Value::Text(_) | Value::Null)]) => {
                Work::Other(std::future::ready(self.api.readiness().map(|()| text.clone())).boxed())
            }
            (method, arguments) => {
                let (Some(&(_, action)), [operation]) = (ACTIONS.iter().find(|it| it.0 == method), arguments) else {
                    let detail = format!("{INTERFACE} has no method {method:?} that takes these arguments");
                    return Err(Error::new(Code::UnknownCall, detail));
                };
                let (caller, request, _) = operator(operation)?;
                Work::other(async move { caller.operate(action, request).await }, state)
            }
        })
    }

    fn prepare(&self, invocation: &Invocation, messages: &[Value]) -> Result<Work, Error> {
        let forms = Form::of_messages(messages)?;
        let caller = Caller::admit_by_attachment(&self.api, invocation.key, forms[0].text("application")?)?;
        let caller = caller.within(invocation.trace.clone());
        let stream = caller.stream(forms[0].text("stream")?.unwrap_or_default())?;
        let targets = caller.targets_of(stream);
        let messages = forms.iter().map(|form| form.message(targets)).collect::<Result<_, _>>()?;
        let call = Some(pb::call::Call::Prepare(forms[0].transaction(messages, invocation.peer)?));
        Ok(Work::Call(stream.clone(), caller.traced(stream, call_of(pb::Call { call }, &None)?), |summary| {
            summary.id().into()
        }))
    }
}
