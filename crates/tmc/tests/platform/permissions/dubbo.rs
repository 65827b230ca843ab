//! The methods of the Java interface, over both of Dubbo's protocols.

use super::{Shop, Tried, Who, grpc};
use tmc_dubbo::classic::{Call, HEADER_BYTES, Header, Reply};
use tmc_dubbo::hessian::Value;
use tmc_dubbo::triple;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const SERVICE: &str = "tmc.dubbo.MessageService";
const INTERFACE: &str = include_str!("../../../../../sdks/dubbo/src/main/java/tmc/dubbo/MessageService.java");

pub async fn try_all(shop: &Shop, who: Who, is_triple: bool) -> Vec<Tried> {
    let (app, mut all) = (who.app().map_or(Value::Null, Value::from), Vec::new());
    let form = |more: &[(&'static str, &str)]| {
        let more = more.iter().map(|&(name, value)| (name, value.into()));
        Value::map([("application", app.clone()), ("stream", "orders".into())].into_iter().chain(more))
    };
    let declarations = INTERFACE.lines().filter(|line| line.ends_with("throws TmcException;"));
    for (method, parameters) in declarations.filter_map(|line| line.split_once('(')) {
        let method = method.rsplit(' ').next().unwrap();
        let arguments = match parameters.split([' ', '<']).next().unwrap() {
            "Message" => vec![form(&[("topic", "paid")])],
            "List" => vec![Value::list([form(&[("topic", "paid")])])],
            "String" => vec![app.clone(), "orders".into(), "1".into()],
            "Operation" if method != "resendDead" => vec![form(&[("id", "1")])],
            _ => vec![form(&[])],
        };
        let answer = if is_triple {
            over_triple(shop, who, method, arguments).await
        } else {
            over_classic(shop, who, method, arguments).await
        };
        let refusal = answer.as_ref().err().map(|thrown| thrown.field("code").and_then(Value::as_text).unwrap().into());
        all.push(Tried {
            call: method.into(),
            only_reads: matches!(method, "get" | "list"),
            refusal,
            reply: shown(&answer),
        });
    }
    all
}

/// With bodies as text.
fn shown(answer: &Result<Value, Value>) -> String {
    let (Ok(value) | Err(value)) = answer;
    String::from_utf8_lossy(&triple::wrap(std::slice::from_ref(value), &[])).into()
}

async fn over_classic(shop: &Shop, who: Who, method: &str, arguments: Vec<Value>) -> Result<Value, Value> {
    let (attachments, mut frame) = (Value::map(who.key().map(|key| ("token", Value::from(key)))), Vec::new());
    let (service, parameters) = (SERVICE.into(), "La;".repeat(arguments.len()));
    Call { service, version: None, method: method.into(), parameters, arguments, attachments }.write(1, &mut frame);
    let (mut socket, mut head) =
        (tokio::net::TcpStream::connect(("127.0.0.1", shop.dubbo)).await.unwrap(), [0; HEADER_BYTES]);
    socket.write_all(&frame).await.unwrap();
    socket.read_exact(&mut head).await.unwrap();
    let header = Header::read(&head).unwrap().unwrap();
    let mut body = vec![0; header.body_bytes];
    socket.read_exact(&mut body).await.unwrap();
    match Reply::read(&header, &body).unwrap() {
        Reply::Returned(value) => Ok(value),
        Reply::Threw(exception) => Err(exception),
        Reply::Failed(why) => panic!("{method} failed: {why}"),
    }
}

async fn over_triple(shop: &Shop, who: Who, method: &str, arguments: Vec<Value>) -> Result<Value, Value> {
    let (path, key) = (format!("/{SERVICE}/{method}"), [("token", who.key().map(String::from))]);
    let (headers, reply) = grpc::call(shop.dubbo, &path, &key, triple::wrap(&arguments, &[])).await.unwrap();
    let value = triple::unwrap(&reply).unwrap().pop().unwrap_or(Value::Null);
    if headers.contains_key(triple::EXCEPTION_HEADER) { Err(value) } else { Ok(value) }
}
