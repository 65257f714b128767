//! Finds the addresses of Services in variables, commands, configuration files and log lines.

use crate::words::mentions;

/// Parts of the names of settings that hold the address of another program.
const CALLS: [&str; 12] =
    ["host", "addr", "server", "endpoint", "url", "uri", "broker", "backend", "upstream", "dsn", "target", "_svc"];
/// Parts of the names of those that hold one's own address, or one that is not called.
const NO_CALLS: [&str; 16] = [
    "listen", "bind", "advertis", "no_proxy", "noproxy", "public", "external", "origin", "allow", "image", "issuer",
    "redirect", "virtual", "audience", "domain", "header",
];
/// Programs whose first plain argument is a host.
const CLIENTS: [&str; 9] = ["nc", "ncat", "nslookup", "telnet", "ping", "hosts", "dig", "wget", "curl"];
/// Their options that take a value.
const WITH_VALUE: [&str; 10] = ["-w", "-c", "-T", "-t", "-O", "-o", "-H", "-X", "-m", "-d"];
const NOT_HOSTS: [&str; 12] =
    ["localhost", "true", "false", "none", "null", "auto", "default", "yes", "no", "on", "off", "all"];
const NOT_NETWORKS: [&str; 12] =
    ["file", "unix", "s3", "s3a", "gs", "sqlite", "sqlite3", "spiffe", "secret", "vault", "oci", "azure"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
    /// False for text that only may be an address, such as `redis:7000`. It counts only if that Service exists.
    pub(crate) is_certain: bool,
}

/// In the value of a variable, a flag or a key.
pub(crate) fn in_setting(name: &str, value: &str) -> Vec<Address> {
    if mentions(name, &NO_CALLS) {
        return Vec::new();
    }
    if let Some(address) = in_connection_string(value) {
        return vec![address];
    }
    let mut found = in_text(value);
    let is_one_word = !value.trim().contains(char::is_whitespace);
    found.iter_mut().for_each(|address| address.is_certain |= is_one_word && mentions(name, &CALLS));
    let (name, value) = (name.to_lowercase(), value.trim());
    let names_host = ["host", "addr", "address"].iter().any(|end| name.ends_with(end))
        || name.ends_with("_hostname") && name.len() > 10;
    if found.is_empty() && (names_host || mentions(&name, &CALLS) || name.ends_with("service")) && is_host(value) {
        found.push(Address {
            host: value.to_owned(),
            port: None,
            is_certain: names_host && name.len() > "address".len() - 1,
        });
    }
    found
}

/// `Host=db;Port=5432` of .NET, or `host=db port=5432` of libpq.
fn in_connection_string(text: &str) -> Option<Address> {
    let pairs = text.split([';', ' ']).filter_map(|pair| pair.split_once('='));
    let pairs: Vec<_> = pairs.map(|(key, value)| (key.to_lowercase(), value)).collect();
    let value = |keys: &[&str]| pairs.iter().find(|(key, _)| keys.contains(&&**key)).map(|(_, value)| *value);
    // Other lists of settings have a host and a port too, which may be the program's own.
    value(&["database", "dbname", "catalog", "user", "username", "uid", "password"])
        .or_else(|| value(&["port"]).filter(|_| text.contains(';')))?;
    let data_source = || value(&["catalog"]).and(value(&["source"]));
    let server = value(&["host", "server"]).or_else(data_source)?.trim_start_matches("tcp:");
    let (host, port) =
        server.split_once([',', ':']).map_or((server, value(&["port"])), |(host, port)| (host, Some(port)));
    is_host(host).then(|| Address {
        host: host.to_owned(),
        port: port.and_then(|port| port.parse().ok()),
        is_certain: true,
    })
}

/// In a container's command and arguments, which may hold a shell script.
pub(crate) fn in_command(script: &str) -> Vec<Address> {
    let (mut found, script) = (Vec::new(), without_logins(script));
    for statement in
        script.split(['\n', ';', '|', '&', '(', ')', '`']).filter(|line| !line.trim_start().starts_with('#'))
    {
        let words: Vec<_> = statement.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect();
        if words.iter().any(|word| ["echo", "printf"].contains(word)) {
            continue;
        }
        for (index, word) in words.iter().enumerate() {
            let flag = index
                .checked_sub(1)
                .map(|before| words[before])
                .filter(|flag| flag.starts_with('-') && !flag.contains('='));
            let (name, value) = word
                .split_once('=')
                .filter(|(name, _)| !name.contains("://"))
                .unwrap_or((flag.unwrap_or_default(), word));
            found.extend(in_setting(name, value));
        }
        found.extend(called_by_client(&words));
    }
    // The same address may have been found with less certainty, or without its port.
    found.sort_by(|one, other| (&one.host, other.port, other.is_certain).cmp(&(&other.host, one.port, one.is_certain)));
    found.dedup_by(|later, kept| later.host == kept.host && (later.port.is_none() || later.port == kept.port));
    found
}

fn called_by_client(words: &[&str]) -> Option<Address> {
    let after = |flag: &str| words.iter().skip_while(|word| **word != flag).nth(1).copied();
    let is_database_client =
        words.iter().any(|word| ["pg_isready", "psql", "mysql", "mysqladmin", "redis-cli"].contains(word));
    let (host, port) = match words.iter().position(|word| CLIENTS.contains(word)) {
        _ if is_database_client => (after("-h")?, after("-P").or(after("-p"))),
        Some(at) if !words[at..].iter().any(|word| word.starts_with("-l")) => {
            let plain =
                words[at..].windows(2).filter(|pair| !pair[1].starts_with('-') && !WITH_VALUE.contains(&pair[0]));
            let mut plain = plain.map(|pair| pair[1]).skip_while(|word| word.parse::<u32>().is_ok());
            (plain.next()?, plain.next().filter(|_| words[at].starts_with("nc") || words[at] == "telnet"))
        }
        _ => return None,
    };
    let address = parse(host)
        .or_else(|| is_host(host).then(|| Address { host: host.to_owned(), port: None, is_certain: true }))?;
    Some(Address { port: address.port.or(port.and_then(|port| port.parse().ok())), is_certain: true, ..address })
}

/// In a configuration file. A bare name in a URL may be one that the file defines itself, as nginx's upstreams are.
pub(crate) fn in_file(text: &str) -> Vec<Address> {
    let lines = text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';', '/', '*']));
    // A variable of nginx holds only a part of an address.
    let lines = lines.filter(|line| !line.starts_with("set $"));
    let found = lines.flat_map(|line| {
        let (name, value) = line.split_once(['=', ' ']).unwrap_or(("", line));
        let name = name.trim_matches(['"', ':', '-', ' ']);
        let settings = in_setting(
            if name.contains("://") { "" } else { name },
            value.trim().trim_matches(['"', '\'', ',', ';', '=', ' ']),
        );
        let is_defined_here =
            |host: &str| [" ", "{", "\n"].iter().any(|end| text.contains(&format!("upstream {host}{end}")));
        settings.into_iter().filter(move |address| !is_defined_here(&address.host)).map(|address| Address {
            is_certain: address.is_certain && (address.port.is_some() || address.host.contains(".svc")),
            ..address
        })
    });
    found.collect()
}

/// URLs, `HOST:PORT`, and names that end as those of Services do.
pub(crate) fn in_text(text: &str) -> Vec<Address> {
    without_logins(text)
        .split(|letter: char| letter.is_whitespace() || "\"',;=[]<>|".contains(letter))
        .filter_map(parse)
        .collect()
}

/// A password may hold any separator, so it goes before the text is split.
fn without_logins(text: &str) -> String {
    let without =
        |word: &str| match word.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1))) {
            Some((scheme, host)) => format!("{scheme}://{host}"),
            None => word.to_owned(),
        };
    text.split_inclusive(char::is_whitespace).map(without).collect()
}

fn parse(word: &str) -> Option<Address> {
    let (scheme, rest) = word.split_once("://").unwrap_or(("", word));
    let rest = rest.rsplit('@').next()?.trim_start_matches("tcp(");
    // gRPC writes `dns:///HOST:PORT`.
    let authority =
        rest.strip_prefix('/').filter(|_| scheme == "dns").unwrap_or(rest).split(['/', '?', '#', ')']).next()?;
    let (host, port) = match authority.split_once(':') {
        Some((host, port)) => (host, Some(port.parse::<u16>().ok().filter(|port| *port > 20)?)),
        None => (authority, None),
    };
    let host = host.trim_end_matches('.');
    let is_certain = !scheme.is_empty() || host.ends_with(".svc") || host.contains(".svc.");
    let usual = [("http", 80), ("https", 443)].into_iter().find(|(own, _)| *own == scheme).map(|(_, port)| port);
    let is_address = is_host(host) && (is_certain || port.is_some()) && !NOT_NETWORKS.contains(&scheme);
    is_address.then(|| Address { host: host.to_owned(), port: port.or(usual), is_certain })
}

pub(crate) fn is_host(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    text.len() > 1
        && text.len() <= 253
        && text.starts_with(|first: char| first.is_ascii_lowercase())
        && text.split('.').all(is_label)
        && !NOT_HOSTS.contains(&text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(found: Vec<Address>) -> String {
        let one = |Address { host, port, is_certain }| {
            format!(
                "{host}{}{}",
                port.map(|port| format!(":{port}")).unwrap_or_default(),
                if is_certain { "" } else { "?" }
            )
        };
        found.into_iter().map(one).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn settings_give_addresses_and_never_a_password() {
        for (name, value, wanted) in [
            ("DATABASE_URL", "postgres://app:pa55@word@db:5432/shop?ssl=1", "db:5432"),
            ("URL", "postgres://admin:4821/x;y:9999@pg:5432/x", "pg:5432"),
            ("DSN", "app:secret@tcp(mysql:3306)/shop", "mysql:3306"),
            ("X", "jdbc:mysql://db.shop.svc.cluster.local./x", "db.shop.svc.cluster.local"),
            ("BROKERS", "kafka-0.kafka:9092,kafka-1.kafka:9092", "kafka-0.kafka:9092 kafka-1.kafka:9092"),
            ("CART", "dns:///cart:7070", "cart:7070"),
            ("API", "http://api/v1", "api:80"),
            ("DB", "Host=db.shared;Port=5433;Username=app;Password=a:1234", "db.shared:5433"),
            ("DB", "Data Source=tcp:sql,1433;Initial Catalog=shop", "sql:1433"),
            ("DB", "Host=db;Port=5433", "db:5433"),
            ("DSN", "host=db port=5432 dbname=shop", "db:5432"),
            ("LABELS", "host=blue port=80", ""),
            ("LABELS", "source=batch user=app", ""),
            ("DB_HOST", "db", "db"),
            ("CACHE", "redis:7000", "redis:7000?"),
            ("LISTEN_ADDR", "web:8080", ""),
            ("HELPER_IMAGE", "redis:7000", ""),
            ("API_URL", "http://localhost:8080 http://10.0.0.1 http://$(HOST):80 s3://bucket", ""),
            ("AT", "12:30", ""),
        ] {
            assert_eq!(shown(in_setting(name, value)), wanted, "{name}={value}");
        }
    }

    #[test]
    fn scripts_give_what_their_clients_call() {
        for (script, wanted) in [
            ("sh -c until nc -z -w 2 db 5432; do echo waiting for http://x; sleep 1; done", "db:5432"),
            ("until nslookup mydb; do sleep 2; done", "mydb"),
            ("pg_isready -h db -p 5432 && wget -T 2 -qO- api:8080/health", "api:8080 db:5432"),
            ("server --backend=cart:7070 --listen web:80 --upstream http://api:81", "api:81 cart:7070"),
            ("nc -l -p 8080; chown 1000:1000 /data", ""),
        ] {
            assert_eq!(shown(in_command(script)), wanted, "{script}");
        }
    }

    #[test]
    fn a_file_may_define_a_name_itself() {
        let file = "# url: http://old:80\nupstream pool { server api:8080; }\nproxy_pass http://pool;\nset $x http://api;\ndb.url = postgres://db:5432/x";
        assert_eq!(shown(in_file(file)), "api:8080? db:5432");
    }
}
