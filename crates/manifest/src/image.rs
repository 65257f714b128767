//! The parts of a container image's reference.

/// `NAME[:TAG][@DIGEST]`. The name includes the registry, which may have a port.
#[derive(Debug, PartialEq, Eq)]
pub struct ImageRef<'a> {
    pub name: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
}

impl<'a> ImageRef<'a> {
    pub fn split(text: &'a str) -> Self {
        let (named, digest) = text.split_once('@').map_or((text, None), |(named, digest)| (named, Some(digest)));
        match named.rsplit_once(':') {
            Some((name, tag)) if !tag.contains('/') => Self { name, tag: Some(tag), digest },
            _ => Self { name: named, tag: None, digest },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registrys_port_is_no_tag() {
        assert_eq!(ImageRef::split("host:5000/web"), ImageRef { name: "host:5000/web", tag: None, digest: None });
        let whole = ImageRef { name: "host:5000/web", tag: Some("1"), digest: Some("sha256:0") };
        assert_eq!(ImageRef::split("host:5000/web:1@sha256:0"), whole);
    }
}
