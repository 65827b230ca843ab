use percent_encoding::percent_decode_str;
use std::time::Duration;
use url::Url;

const SCHEME: &str = "zookeeper://";
const USUAL_PORT: u16 = 2181;
const USUAL_SESSION: Duration = Duration::from_secs(15);

/// `zookeeper://[USER:PASSWORD@]HOST[:PORT][,…][?backup=HOST:PORT,…&group=ROOT&session=MILLISECONDS]`, as in Dubbo.
/// It has no `Debug`, because of the password.
#[derive(Clone, PartialEq, Eq)]
pub struct Address {
    pub(crate) servers: String,
    pub(crate) login: Option<String>,
    pub(crate) root: String,
    pub(crate) session: Duration,
}

impl Address {
    /// An error quotes nothing, since a mistyped address can have its password anywhere.
    pub fn parse(text: &str, usual_root: &str) -> Result<Address, String> {
        let Some((_, rest)) = text.trim().split_at_checked(SCHEME.len()).filter(|it| it.0.eq_ignore_ascii_case(SCHEME))
        else {
            return Err(format!("must start with {SCHEME}"));
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, servers) = rest.rsplit_once('@').map_or((None, rest), |(login, servers)| (Some(login), servers));
        let (mut servers, mut root, mut session) = (vec![servers], usual_root, USUAL_SESSION);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("backup", more)) => servers.push(more),
                Some(("group", group)) => root = group.trim_matches('/'),
                Some(("session", millis)) => {
                    let millis = millis.parse().ok().filter(|millis| (1000..=600_000).contains(millis));
                    session = Duration::from_millis(millis.ok_or("`session` must be from 1000 to 600000")?);
                }
                _ => return Err("takes only the parameters `backup`, `group` and `session`".into()),
            }
        }
        if root.split('/').any(|step| matches!(step, "" | "." | "..") || step.contains(char::is_control)) {
            return Err("`group` is not the path of a node".into());
        }
        let servers = servers.iter().flat_map(|list| list.split(',')).map(server).collect::<Option<Vec<_>>>();
        let servers =
            servers.ok_or("must name its servers as HOST:PORT with commas between; `?group=` sets the root")?;
        let login = login.map(|login| percent_decode_str(login).decode_utf8_lossy().into());
        Ok(Address { servers: servers.join(","), login, root: root.into(), session })
    }

    pub fn is_on_loopback(&self) -> bool {
        let is_loopback = |server: &str| server.parse::<std::net::SocketAddr>().is_ok_and(|it| it.ip().is_loopback());
        self.servers.split(',').all(|server| server.starts_with("localhost:") || is_loopback(server))
    }
}

fn server(text: &str) -> Option<String> {
    let url = Url::parse(&format!("{SCHEME}{}", text.trim())).ok().filter(|url| matches!(url.path(), "" | "/"))?;
    Some(format!("{}:{}", url.host_str()?, url.port().unwrap_or(USUAL_PORT)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_dubbo_writes_them() {
        let text = " ZooKeeper://me:p%40ss@a, b:1/?backup=[::1]:2&group=/x/y&session=4000";
        let Address { servers, login, root, session } = Address::parse(text, "dubbo").unwrap();
        assert_eq!((&*servers, login.as_deref(), &*root), ("a:2181,b:1,[::1]:2", Some("me:p@ss"), "x/y"));
        assert_eq!(session, Duration::from_secs(4));
        let is_local = |servers| Address::parse(&format!("{SCHEME}{servers}"), "dubbo").unwrap().is_on_loopback();
        assert_eq!(["127.0.0.1,localhost,[::1]", "127.0.0.1,zk1"].map(is_local), [true, false]);
        for wrong in ["", "me:hush", "me:hush@", "a/hush", "a?hush=1", "a?group=/", "a?session=5", "a,,b"] {
            let why = Address::parse(&format!("{SCHEME}{wrong}"), "dubbo").map(drop).unwrap_err();
            assert!(!why.contains("hush"), "{why}");
        }
        assert!(Address::parse("nacos://127.0.0.1:8848", "dubbo").is_err());
    }
}
