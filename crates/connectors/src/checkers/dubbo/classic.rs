use super::{CONNECT_WITHIN, Question, REPLY_BYTES};
use parking_lot::Mutex;
use std::io::{self, ErrorKind};
use tmc_dubbo::GENERIC_METHOD;
use tmc_dubbo::classic::{Call, HEADER_BYTES, Header, Reply};
use tmc_dubbo::hessian::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const PARAMETERS: &str = "Ljava/lang/String;[Ljava/lang/String;[Ljava/lang/Object;";

/// A connection carries one call at a time, and is kept only once that is answered, so no late reply can be taken for
/// another call's.
#[derive(Default)]
pub struct Line {
    idle: Mutex<Option<TcpStream>>,
}

impl Line {
    pub async fn ask(&self, address: &str, question: Question<'_>) -> Result<Reply, String> {
        let (mut frame, Question { path, group, version, mut attachments, arguments }) = (Vec::new(), question);
        attachments.push(("path", path));
        attachments.extend(group.map(|group| ("group", group)));
        let call = Call {
            service: path.into(),
            version: version.map(String::from),
            method: GENERIC_METHOD.into(),
            parameters: PARAMETERS.into(),
            arguments: arguments.into(),
            attachments: Value::map(attachments),
        };
        call.write(1, &mut frame);
        // The provider may have closed the idle connection.
        let idle = self.idle.lock().take();
        if let Some(socket) = idle
            && let Ok(reply) = self.exchange(socket, &frame).await
        {
            return Ok(reply);
        }
        let afresh = async {
            let socket = tokio::time::timeout(CONNECT_WITHIN, TcpStream::connect(address)).await??;
            socket.set_nodelay(true)?;
            self.exchange(socket, &frame).await
        };
        afresh.await.map_err(|error| error.to_string())
    }

    async fn exchange(&self, mut socket: TcpStream, frame: &[u8]) -> io::Result<Reply> {
        socket.write_all(frame).await?;
        loop {
            let (mut head, mut body) = ([0; HEADER_BYTES], Vec::new());
            socket.read_exact(&mut head).await?;
            let header = Header::read(&head).map_err(io::Error::other)?.ok_or(ErrorKind::UnexpectedEof)?;
            if header.body_bytes > REPLY_BYTES {
                return Err(io::Error::other(format!("the reply is past the limit of {REPLY_BYTES} bytes")));
            }
            body.resize(header.body_bytes, 0);
            socket.read_exact(&mut body).await?;
            if header.is_event() {
                let mut answer = Vec::new();
                header.answer_event(&body, &mut answer);
                socket.write_all(&answer).await?;
            } else if !header.is_request() {
                let reply = Reply::read(&header, &body).map_err(io::Error::other)?;
                *self.idle.lock() = Some(socket);
                return Ok(reply);
            }
        }
    }
}
