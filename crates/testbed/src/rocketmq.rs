use crate::inbox::Slot;
use crate::{Arrival, Inbox, PATIENCE, Proxy, Sandbox, free_port};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{Buf, BytesMut};
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashMap};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::{Arc, mpsc};
use tmc_remoting::Frame;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/rocketmq");
/// The broker also listens two ports below its own, and one above. It has a network to itself, so all are free.
const NAME_SERVER_PORT: u16 = 9876;
const BROKER_PORT: u16 = 9880;

type Event = BTreeMap<String, String>;

/// A name server, a broker that syncs and takes bodies of up to 300,000 bytes, and the stock Java client as a reader.
pub struct RocketMq {
    /// Its input, and its reply to each command.
    reader: Mutex<(ChildStdin, mpsc::Receiver<Event>)>,
    slots: Arc<Mutex<HashMap<String, Slot>>>,
    _processes: [Sandbox; 2],
}

impl RocketMq {
    /// The broker listens on every interface, so it starts only under this command, in a network of only loopback.
    pub fn isolated(program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(SCRIPT);
        command.arg("isolate").arg(program);
        command
    }

    pub fn start() -> RocketMq {
        let [mut server, mut client] = ["rocketmq", "rocketmq-reader"].map(Sandbox::new);
        let (mut broker, mut puppet) = (Command::new(SCRIPT), Command::new(SCRIPT));
        broker.arg("broker").arg(server.folder()).arg(NAME_SERVER_PORT.to_string());
        server.spawn(broker.env("BROKER_SETTINGS", "maxMessageSize=300000").stdin(Stdio::null()));
        puppet.args(["client", "java-5", &RocketMq::name_server()]).arg(client.folder());
        let child = client.spawn(puppet.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let (commands, events) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        let ((reply, replies), slots) = (mpsc::channel(), Arc::<Mutex<HashMap<String, Slot>>>::default());
        let readers = slots.clone();
        std::thread::spawn(move || {
            for line in events.lines().map_while(Result::ok) {
                let event: Event = serde_urlencoded::from_str(&line).unwrap();
                match event.get("event").map(String::as_str) {
                    Some("got") => readers.lock()[&event["topic"]].put(arrival(&event)),
                    Some(_) => drop(reply.send(event)),
                    None => {}
                }
            }
        });
        RocketMq { reader: Mutex::new((commands, replies)), slots, _processes: [server, client] }
    }

    pub fn name_server() -> String {
        format!("127.0.0.1:{NAME_SERVER_PORT}")
    }

    /// Makes a topic of four queues, and reads it. The headers are all properties, and the fields `queue` and `flag`.
    pub fn create_and_read(&self, topic: &str) -> Inbox {
        let inbox = Inbox::filled_by(|slot| drop(self.slots.lock().insert(topic.into(), slot)));
        let (commands, replies) = &mut *self.reader.lock();
        for command in ["create", "consume"] {
            writeln!(commands, "do={command}&name={topic}&group={topic}&topic={topic}&from=first").unwrap();
            let reply = replies.recv_timeout(PATIENCE).expect("the reader answers");
            assert_eq!(reply["event"], "done", "{reply:?}");
        }
        inbox
    }

    pub fn proxy(&self) -> Proxy {
        Proxy::to(BROKER_PORT)
    }

    /// The address of a relay to the name server, whose routes lead to the proxy in place of the broker.
    pub fn name_server_for(&self, proxy: &Proxy) -> String {
        let (address, proxied) = (format!("127.0.0.1:{}", free_port()), format!(":{}", proxy.port()));
        let listener = TcpListener::bind(&address).unwrap();
        let relay = move |mut client: TcpStream| {
            let mut server = TcpStream::connect(RocketMq::name_server())?;
            pass_frame(&mut client, &mut server, str::to_owned)?;
            pass_frame(&mut server, &mut client, |body| body.replace(&format!(":{BROKER_PORT}"), &proxied))
        };
        std::thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(relay(client))));
        address
    }
}

fn pass_frame(from: &mut TcpStream, to: &mut TcpStream, edit: impl Fn(&str) -> String) -> std::io::Result<()> {
    let (mut bytes, mut out) = (vec![0; 4], BytesMut::new());
    from.read_exact(&mut bytes)?;
    bytes.resize(4 + bytes.as_slice().get_u32() as usize, 0);
    from.read_exact(&mut bytes[4..])?;
    let (frame, _) = Frame::parse(&bytes, usize::MAX).unwrap().unwrap();
    Frame { body: edit(&String::from_utf8_lossy(frame.body)).as_bytes(), ..frame }.write(&mut out);
    to.write_all(&out)
}

fn arrival(event: &Event) -> Arrival {
    let headers = event.iter().filter_map(|(name, value)| Some((name.strip_prefix("p.")?.into(), value.clone())));
    let body = BASE64_STANDARD.decode(&event["base64"]).unwrap();
    Arrival { body, headers: headers.collect(), ..Arrival::default() }
        .with_field("queue", event.get("queue"))
        .with_field("flag", event.get("flag"))
}
