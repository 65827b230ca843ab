use super::{MARIADB, MYSQL, PGBOUNCER, POSTGRES, Source};
use tmc_sql::{Database, Dialect, Error, ErrorKind, Options};
use tmc_testbed::Service;

/// The cipher, and on PostgreSQL the client's name after it.
async fn secured_by(url: String) -> Result<String, Error> {
    let database = Database::new(&url, Options::default()).unwrap();
    let sql = match database.dialect() {
        Dialect::Postgres => "SELECT 0, concat(cipher, client_dn) FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
        _ => "SHOW SESSION STATUS LIKE 'Ssl_cipher'",
    };
    database.query(sql).await?[0].text(1)
}

fn file(service: &Service, name: &str) -> String {
    service.file(name).display().to_string()
}

#[tokio::test]
async fn each_mode_checks_what_it_says() {
    let servers = [
        (POSTGRES.url("postgres"), &POSTGRES.service, &MYSQL.service),
        (MYSQL.url("mysql"), &MYSQL.service, &POSTGRES.service),
        (MARIADB.url("mysql"), &MARIADB.service, &POSTGRES.service),
    ];
    for (url, server, stranger) in servers {
        let [right, wrong] = [server, stranger].map(|service| format!("sslrootcert={}", file(service, "ca.pem")));
        assert_eq!(secured_by(format!("{url}?sslmode=disable")).await.unwrap(), "");
        assert!(secured_by(url.clone()).await.unwrap().starts_with("TLS"));
        for mode in ["require", "verify-ca", "verify-full"] {
            assert!(secured_by(format!("{url}?sslmode={mode}&{right}")).await.unwrap().starts_with("TLS"));
            assert_eq!(secured_by(format!("{url}?sslmode={mode}&{wrong}")).await.unwrap_err().kind, ErrorKind::Refused);
        }
        assert_eq!(secured_by(format!("{url}?sslmode=require")).await.unwrap_err().kind, ErrorKind::Refused);
        // The same address, under a name that the certificate lacks.
        let url = url.replace("127.0.0.1", "[::ffff:127.0.0.1]");
        let error = secured_by(format!("{url}?sslmode=verify-full&{right}")).await.unwrap_err();
        assert!(error.kind == ErrorKind::Refused && error.message.contains("not valid for name"), "{error}");
        assert!(secured_by(format!("{url}?sslmode=verify-ca&{right}")).await.unwrap().starts_with("TLS"));
    }
    let error = secured_by(format!("{}?sslmode=require", PGBOUNCER.url("postgres"))).await.unwrap_err();
    assert!(error.kind == ErrorKind::Refused && error.message.contains("offers no TLS"), "{error}");
}

#[tokio::test]
async fn a_client_certificate_is_presented() {
    let files = |service| ["ca.pem", "client.pem", "client.key"].map(|name| file(service, name));
    let [ca, chain, key] = files(&POSTGRES.service);
    let url = format!("{}?sslrootcert={ca}&sslcert={chain}&sslkey={key}", POSTGRES.url("postgres"));
    assert!(secured_by(url).await.unwrap().ends_with("/CN=client"));

    let (Source { name, url, .. }, [ca, chain, key]) = (Source::mysql(), files(&MYSQL.service));
    MYSQL.query(&name, &format!("CREATE USER {name} REQUIRE X509; GRANT SELECT ON {name}.* TO {name}"));
    let url = format!("{}?ssl-mode=VERIFY_IDENTITY&ssl-ca={ca}", url.replace("root", &name));
    assert_eq!(secured_by(url.clone()).await.unwrap_err().kind, ErrorKind::Refused);
    assert!(secured_by(format!("{url}&ssl-cert={chain}&ssl-key={key}")).await.unwrap().starts_with("TLS"));
}
