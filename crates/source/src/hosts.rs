//! Which hosts tenants may have the controller connect to. Nothing here does I/O.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;

use ipnet::IpNet;
use url::Host;

/// Amazon's metadata service has this address in addition to its link-local one.
const METADATA_V6: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);

/// The value of `--allowed-hosts`. The default allows every host that is not link-local.
#[derive(Clone, Debug, Default)]
pub struct AllowedHosts(Arc<[Pattern]>);

#[derive(Debug)]
struct Pattern {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Debug)]
enum Hosts {
    Any,
    /// Any whose addresses are on the internet.
    Public,
    Named(String),
    /// With its leading dot.
    EndingIn(String),
    Network(IpNet),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refused {
    Unlisted,
    LinkLocal,
    Private,
    Malformed,
}

/// Completes a sentence that starts with "the host". It does not name the host, because that of a sink is secret.
impl std::fmt::Display for Refused {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Unlisted => "is not among the controller's --allowed-hosts. Use another, or have it added",
            Self::LinkLocal => {
                "is or resolves to a link-local address, where clouds serve credentials. If that is intended, have the \
                 address added to the controller's --allowed-hosts"
            }
            Self::Private => {
                "is or resolves to a loopback or private address. If that is intended, have it added to the controller's \
                 --allowed-hosts (allowedHosts in the chart), as in public,git.internal.example"
            }
            Self::Malformed => "is neither a name nor an IP address",
        })
    }
}

impl std::error::Error for Refused {}

impl FromStr for AllowedHosts {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let forms =
            "Write NAME, *.NAME, an IP address, public or *, each with an optional :PORT, or a network like 10.0.0.0/8";
        // Empty items are errors. Otherwise a typo such as "," would allow everything.
        let texts = list.split(',').map(str::trim).filter(|_| !list.trim().is_empty());
        let read = |text| Pattern::read(text).ok_or_else(|| format!("{text:?} is not a host pattern. {forms}"));
        texts.map(read).collect::<Result<_, _>>().map(Self)
    }
}

impl AllowedHosts {
    /// Whether a pattern names this host, which may have a port. An empty list names none.
    pub fn lists(&self, host: &str) -> bool {
        let url = url::Url::parse(&format!("https://{host}")).ok().filter(|_| !self.0.is_empty());
        url.is_some_and(|url| self.check(url.host_str().unwrap_or_default(), url.port().unwrap_or(443)).is_ok())
    }

    /// Checks a host as it is written in a URL.
    pub fn check(&self, host: &str, port: u16) -> Result<(), Refused> {
        let host = read_host(host).ok_or(Refused::Malformed)?;
        if let Some(address) = address_of(&host) {
            self.check_resolved(&host.to_string(), &[SocketAddr::new(address, port)])?;
        }
        let is_listed = self.0.is_empty() || self.0.iter().any(|pattern| pattern.matches(&host, port));
        if is_listed { Ok(()) } else { Err(Refused::Unlisted) }
    }

    /// Checks what a name resolved to. The connection must go to exactly these addresses, because the next answer may differ.
    pub fn check_resolved(&self, name: &str, addresses: &[SocketAddr]) -> Result<(), Refused> {
        self.check_link_local(addresses)?;
        let (public, listed): (Vec<_>, Vec<_>) =
            self.0.iter().partition(|pattern| matches!(pattern.hosts, Hosts::Public));
        let name = read_host(name);
        let is_allowed = |address: &SocketAddr| {
            let (hosts, port) = ([Some(host_of(address.ip())), name.clone()], address.port());
            let is_listed = hosts.iter().flatten().any(|host| listed.iter().any(|pattern| pattern.matches(host, port)));
            is_listed || (is_public(address.ip()) && !name.as_ref().is_some_and(is_cluster_name))
        };
        if public.is_empty() || addresses.iter().all(is_allowed) { Ok(()) } else { Err(Refused::Private) }
    }

    /// All that the operator's own proxy is held to.
    pub(crate) fn check_link_local(&self, addresses: &[SocketAddr]) -> Result<(), Refused> {
        // Only a pattern inside the link-local range allows these addresses. A wider one may include them by accident.
        let is_explicit = |pattern: &&Pattern| matches!(pattern.hosts, Hosts::Network(net) if is_link_local(net.network()) && is_link_local(net.broadcast()));
        let is_listed = |address: &SocketAddr| {
            let host = host_of(address.ip());
            self.0.iter().filter(is_explicit).any(|pattern| pattern.matches(&host, address.port()))
        };
        let is_refused = addresses.iter().any(|address| is_link_local(address.ip()) && !is_listed(address));
        if is_refused { Err(Refused::LinkLocal) } else { Ok(()) }
    }
}

impl Pattern {
    fn read(text: &str) -> Option<Self> {
        if let Some(network) = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from)) {
            return Some(Self { hosts: Hosts::Network(network), port: None });
        }
        let (text, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (text, None),
        };
        let (is_wildcard, rest) = text.strip_prefix("*.").map_or((false, text), |rest| (true, rest));
        let hosts = match read_host(rest) {
            _ if text == "*" => Hosts::Any,
            _ if text == "public" => Hosts::Public,
            Some(Host::Domain(name)) if is_wildcard => Hosts::EndingIn(format!(".{name}")),
            Some(Host::Domain(name)) => Hosts::Named(name),
            host => Hosts::Network(address_of(&host?).filter(|_| !is_wildcard)?.into()),
        };
        Some(Self { hosts, port })
    }

    fn matches(&self, host: &Host, port: u16) -> bool {
        self.port.is_none_or(|own| own == port)
            && match (&self.hosts, host) {
                (Hosts::Any | Hosts::Public, _) => true,
                (Hosts::Named(own), Host::Domain(name)) => own == name,
                (Hosts::EndingIn(end), Host::Domain(name)) => name.ends_with(end),
                (Hosts::Network(network), _) => address_of(host).is_some_and(|address| network.contains(&address)),
                _ => false,
            }
    }
}

/// Reads the octal, hexadecimal and short forms of an address as resolvers do, and a name in lower case.
fn read_host(text: &str) -> Option<Host> {
    // A resolver would not undo the escapes, and so would look up another name than the one that was checked.
    match Host::parse(text).ok().filter(|_| !text.contains('%'))? {
        Host::Domain(name) => {
            let name = name.strip_suffix('.').unwrap_or(&name);
            let is_label = |label: &str| {
                !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
            };
            name.split('.').all(is_label).then(|| Host::Domain(name.to_owned()))
        }
        address => Some(address),
    }
}

fn address_of(host: &Host) -> Option<IpAddr> {
    match host {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some((*address).into()),
        Host::Ipv6(address) => Some(address.to_canonical()),
    }
}

fn host_of(address: IpAddr) -> Host {
    match address {
        IpAddr::V4(address) => Host::Ipv4(address),
        IpAddr::V6(address) => Host::Ipv6(address),
    }
}

/// The IPv4 address inside an IPv6 one: compatible or mapped, translated, NAT64, and 6to4.
fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(outer) = address else { return address };
    match outer.segments() {
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low]
        | [0, 0, 0, 0, 0xffff, 0, high, low]
        | [0x64, 0xff9b, _, _, _, _, high, low]
        | [0x2002, high, low, ..] => Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into(),
        _ => address,
    }
}

fn is_link_local(address: IpAddr) -> bool {
    match unwrapped(address) {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local() || address == METADATA_V6,
    }
}

fn is_public(address: IpAddr) -> bool {
    match unwrapped(address) {
        // This network, loopback, shared, benchmarking, multicast and reserved addresses. Clusters use several of them.
        IpAddr::V4(address) => {
            let is_special =
                matches!(address.octets(), [0 | 127 | 224.., ..] | [100, 64..128, ..] | [198, 18 | 19, ..]);
            !is_special && !address.is_private() && !address.is_link_local()
        }
        IpAddr::V6(address) => (0x2000..0x4000).contains(&address.segments()[0]),
    }
}

/// Some clusters give their Services addresses from a public range.
pub(crate) fn is_cluster_name(host: &Host) -> bool {
    matches!(host, Host::Domain(name) if !name.contains('.') || name.ends_with(".svc") || name.contains(".svc.cluster."))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(list: &str) -> AllowedHosts {
        list.parse().unwrap()
    }

    #[test]
    fn a_link_local_address_is_refused_in_every_spelling_even_under_a_wide_pattern() {
        let spellings = "169.254.7.9 169.254.7.9. 2851997449 0xa9fe0709 0xA9.0xFE.7.9 0251.0376.07.011 169.254.1801 \
                         169.16647945 １６９。254。7。9 [::ffff:169.254.7.9] [::ffff:a9fe:709] [::169.254.7.9] \
                         [::ffff:0:a9fe:709] [64:ff9b::a9fe:709] [2002:a9fe:709::1] [fe80::1] [FEBF::1] [fd00:ec2::254]";
        for list in ["", "*", "0.0.0.0/0,::/0", "169.254.0.0/15"] {
            for host in spellings.split_whitespace() {
                assert_eq!(allowed(list).check(host, 80), Err(Refused::LinkLocal), "{host} under {list:?}");
            }
        }
        for host in ["[fe80::1%25eth0]", "%31%36%39.254.7.9", "a%2eexample.com", ""] {
            assert_eq!(allowed("").check(host, 80), Err(Refused::Malformed), "{host}");
        }
        for host in ["169.253.255.255", "169.255.0.0", "10.0.0.1", "127.0.0.1", "[::1]", "[fec0::1]", "my_git.local"] {
            assert_eq!(allowed("").check(host, 80), Ok(()), "{host}");
        }
    }

    #[test]
    fn a_name_is_refused_if_any_of_its_addresses_is_link_local_and_not_listed() {
        let check = |list, addresses: &[&str]| {
            allowed(list).check_resolved(
                "git.example.com",
                &addresses.iter().map(|text| text.parse().unwrap()).collect::<Vec<_>>(),
            )
        };
        assert_eq!(check("git.example.com", &["192.0.2.1:443", "[2001:db8::1]:443"]), Ok(()));
        for address in ["169.254.7.9:443", "[fe80::1%2]:443", "[::ffff:169.254.7.9]:443"] {
            assert_eq!(check("git.example.com", &["192.0.2.1:443", address]), Err(Refused::LinkLocal), "{address}");
        }
        assert_eq!(check("*,169.254.7.0/24", &["169.254.7.9:443"]), Ok(()));
        assert_eq!(check("*,169.254.7.9:22", &["169.254.7.9:443"]), Err(Refused::LinkLocal));
        assert_eq!(check("*,169.254.7.9", &["169.254.7.10:443"]), Err(Refused::LinkLocal));
    }

    #[test]
    fn public_refuses_every_private_address_that_is_not_listed() {
        let private = "127.0.0.1 2130706433 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 [::1] [::] [fd12::1] [::ffff:10.0.0.1] \
                       [64:ff9b::a00:1]";
        for host in private.split_whitespace() {
            assert_eq!(allowed("public").check(host, 80), Err(Refused::Private), "{host}");
            assert_eq!(allowed("*").check(host, 80), Ok(()), "{host}");
        }
        let check = |list, name, address: &str| allowed(list).check_resolved(name, &[address.parse().unwrap()]);
        for (list, name, address, is_allowed) in [
            ("public", "git.example.com", "192.0.2.1:443", true),
            ("public", "git.example.com", "[2001:db8::1]:443", true),
            ("public", "git.example.com", "10.0.0.1:443", false),
            ("public", "kubernetes.default.svc", "192.0.2.1:443", false),
            ("public,*.example.com", "git.example.com", "10.0.0.1:443", true),
            ("public,10.0.0.0/8", "git.example.com", "10.0.0.1:443", true),
            ("public,git.example.com:22", "git.example.com", "10.0.0.1:443", false),
            ("git.example.com", "git.example.com", "10.0.0.1:443", true),
        ] {
            assert_eq!(check(list, name, address).is_ok(), is_allowed, "{name} at {address} under {list}");
        }
    }

    #[test]
    fn patterns_match_whole_labels_ports_and_networks() {
        let hosts =
            allowed("Git.example.com, *.corp.example, ssh.example:2222, 10.0.0.0/8, ::1, [2001:db8::1]:22, *:8443");
        for (host, port, is_allowed) in [
            ("git.example.com", 443, true),
            ("GIT.example.com.", 22, true),
            ("git.example.com.other.example", 443, false),
            ("agit.example.com", 443, false),
            ("a.b.corp.example", 443, true),
            ("corp.example", 443, false),
            ("notcorp.example", 443, false),
            ("ssh.example", 2222, true),
            ("ssh.example", 22, false),
            ("10.1.2.3", 443, true),
            ("[::ffff:10.1.2.3]", 443, true),
            ("010.1.2.3", 443, false),
            ("10.1.2.3.example", 443, false),
            ("[::1]", 443, true),
            ("[2001:db8::1]", 22, true),
            ("[2001:db8::1]", 23, false),
            ("other.example", 8443, true),
        ] {
            assert_eq!(hosts.check(host, port).err(), (!is_allowed).then_some(Refused::Unlisted), "{host}:{port}");
        }
    }

    #[test]
    fn a_pattern_that_could_be_misread_is_an_error() {
        for list in [",", "a,,b", "https://a.example", "a.example/path", "*a.example", "a.*", ".a", "*.10.0.0.1", "a:b"]
        {
            assert!(list.parse::<AllowedHosts>().unwrap_err().contains("is not a host pattern"), "{list}");
        }
    }
}
