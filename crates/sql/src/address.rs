//! Reads a database's URL. No error quotes any of it, since a mistyped one can have its password anywhere.

use crate::Dialect;
use crate::tls::{Check, File, Files};
use percent_encoding::percent_decode_str;
use std::collections::BTreeMap;
use std::path::Path;

const MALFORMED: &str = "`url` is malformed; percent-encode any / ? # or @ in a password";
/// Each parameter's name, then its other spellings without `-` and `_`.
const SPELLINGS: [(&str, &[&str]); 10] = [
    ("user", &["username"]),
    ("password", &[]),
    ("sslmode", &[]),
    ("sslrootcert", &["sslca"]),
    ("sslcert", &[]),
    ("sslkey", &[]),
    ("application_name", &["applicationname"]),
    ("options", &[]),
    ("wallet", &[]),
    ("wallet_password", &["walletpassword"]),
];

pub struct Address {
    pub dialect: Dialect,
    /// Only PostgreSQL may have several.
    pub hosts: Vec<(String, u16)>,
    /// On Oracle, the service.
    pub database: String,
    pub security: Security,
    parameters: BTreeMap<&'static str, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Security {
    Plain,
    /// TLS if the server offers it, whatever its certificate.
    Preferred,
    Required(Check),
}

impl Address {
    pub fn parse(url: &str) -> Result<Address, String> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let dialect = match scheme.to_ascii_lowercase().as_str() {
            "postgres" | "postgresql" => Dialect::Postgres,
            "mysql" | "mariadb" => Dialect::Mysql,
            "oracle" => Dialect::Oracle,
            _ => return Err("`url` must start with postgres://, mysql:// or oracle://".into()),
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        if database.contains(['@', '/', '#']) || query.contains(['@', '#']) {
            return Err(MALFORMED.into());
        }
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let hosts = hosts.split(',').map(|host| parse_host(host, dialect)).collect::<Result<Vec<_>, _>>()?;
        if hosts.len() > 1 && dialect != Dialect::Postgres {
            return Err("only a PostgreSQL `url` can name several hosts".into());
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let mut parameters = BTreeMap::from([("user", decode(user)?), ("password", decode(password)?)]);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            parameters.insert(parameter_name(name, dialect)?, decode(value)?);
        }
        parameters.retain(|_, value| !value.is_empty());
        if !parameters.contains_key("user") || database.is_empty() {
            let last = dialect.pick("DATABASE", "DATABASE", "SERVICE");
            return Err(format!("`url` must have the form {}://USER[:PASSWORD]@HOST[:PORT]/{last}", dialect.name()));
        }
        Ok(Address { dialect, hosts, database: decode(database)?, security: security(&parameters)?, parameters })
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    pub fn files(&self) -> Files<'_> {
        let file = |setting| File { setting, path: self.parameter(setting).map(Path::new) };
        // libpq's word for the system's authorities.
        let path = self.parameter("sslrootcert").filter(|path| *path != "system").map(Path::new);
        Files { authorities: File { setting: "sslrootcert", path }, chain: file("sslcert"), key: file("sslkey") }
    }
}

fn decode(text: &str) -> Result<String, String> {
    percent_decode_str(text).decode_utf8().map(String::from).map_err(|_| MALFORMED.into())
}

fn parse_host(text: &str, dialect: Dialect) -> Result<(String, u16), String> {
    if text.is_empty() {
        return Err("`url` has no host".into());
    }
    let url = url::Url::parse(&format!("db://{text}")).ok().filter(|url| url.fragment().is_none()).ok_or(MALFORMED)?;
    let host = url.host_str().ok_or(MALFORMED)?.trim_matches(['[', ']']);
    Ok((decode(host)?, url.port().unwrap_or(dialect.pick(5432, 3306, 1521))))
}

fn parameter_name(given: &str, dialect: Dialect) -> Result<&'static str, String> {
    let given = given.to_ascii_lowercase().replace(['-', '_'], "");
    let is_known = |name: &&str| match *name {
        "application_name" | "options" => dialect == Dialect::Postgres,
        "sslrootcert" | "sslcert" | "sslkey" => dialect != Dialect::Oracle,
        "wallet" | "wallet_password" => dialect == Dialect::Oracle,
        _ => true,
    };
    let found = SPELLINGS.iter().find(|(name, others)| *name == given || others.contains(&given.as_str()));
    found.map(|it| it.0).filter(is_known).ok_or_else(|| {
        let known = Vec::from_iter(SPELLINGS.iter().map(|it| it.0).filter(is_known));
        format!("`url` has an unknown parameter; it may have {}", known.join(", "))
    })
}

fn security(parameters: &BTreeMap<&str, String>) -> Result<Security, String> {
    let has_files = ["sslrootcert", "sslcert", "sslkey", "wallet"].iter().any(|name| parameters.contains_key(name));
    let mode = parameters.get("sslmode").map(|mode| mode.to_ascii_lowercase().replace('_', "-"));
    match mode.as_deref().unwrap_or(if has_files { "require" } else { "prefer" }) {
        "disable" | "disabled" | "prefer" | "preferred" if has_files => {
            Err("`url` names certificates, so its `sslmode` must be require, verify-ca or verify-full".into())
        }
        "disable" | "disabled" => Ok(Security::Plain),
        "prefer" | "preferred" => Ok(Security::Preferred),
        "verify-ca" => Ok(Security::Required(Check::Authority)),
        "require" | "required" | "verify-full" | "verify-identity" => Ok(Security::Required(Check::AuthorityAndName)),
        _ => Err("`sslmode` must be disable, prefer, require, verify-ca or verify-full".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_people_write_them() {
        let address = Address::parse(" PostgreSQL://me:p%2F@ss@[::1],db:6432/sh%C3%B6p?sslmode=Disable\r\n").unwrap();
        assert_eq!(address.hosts, [("::1".into(), 5432), ("db".into(), 6432)]);
        assert_eq!((address.parameter("password"), &*address.database), (Some("p/@ss"), "shöp"));
        assert_eq!(address.security, Security::Plain);
        let address = Address::parse("mariadb://db/shop?user=me&ssl-mode=VERIFY_CA&ssl-ca=ca.pem").unwrap();
        assert_eq!((address.dialect, address.security), (Dialect::Mysql, Security::Required(Check::Authority)));
        assert_eq!(address.files().authorities.path, Some(Path::new("ca.pem")));
    }

    #[test]
    fn errors_name_the_cause_and_quote_nothing() {
        for (url, cause) in [
            ("me:secret@db/shop", "must start with"),
            ("mysql://me:a/secret@db/shop", "percent-encode"),
            ("mysql://me:1?secret@db/shop", "percent-encode"),
            ("mysql://me:secret/shop", "malformed"),
            ("mysql://me:secret@db", "/DATABASE"),
            ("mysql://me:secret@/shop", "no host"),
            ("mysql://me:secret@a,b/shop", "several hosts"),
            ("postgres://me@db/shop?password=a&secret", "unknown parameter"),
            ("postgres://me@db/shop?sslmode=secret", "verify-full"),
            ("postgres://me@db/shop?sslmode=prefer&sslrootcert=secret", "names certificates"),
            ("oracle://me@db/shop?sslrootcert=secret", "wallet"),
        ] {
            let error = Address::parse(url).err().unwrap();
            assert!(error.contains(cause) && !error.contains("secret"), "{url}: {error}");
        }
    }
}
