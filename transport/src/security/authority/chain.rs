//! The authority's certificate and those above it, and whether what it signs will be trusted.

use std::time::SystemTime;

use rustls::pki_types::{CertificateDer, UnixTime};
use time::OffsetDateTime;
use webpki::{EndEntityCert, anchor_from_trusted_cert};
use x509_parser::{certificate::X509Certificate, parse_x509_certificate, x509::X509Version};

use super::Outcome;
use crate::security::credentials::provider;

pub(super) struct Chain {
    /// The authority's certificate, then its issuer's, and so on as far as `ca.pem` goes.
    certificates: Vec<CertificateDer<'static>>,
    /// Whether the last of them is signed by itself.
    reaches_root: bool,
    /// When the first of them to expire does.
    expires: OffsetDateTime,
}

impl Chain {
    /// Picks out of `trusted` the certificate of `public_key`, and those above it.
    pub(super) fn find(trusted: &[CertificateDer<'static>], public_key: &[u8]) -> Outcome<Self> {
        let mut unused = Vec::new();
        for der in trusted {
            unused.push((der, parse(der)?));
        }
        // A renewed certificate may be there beside the one that it replaces.
        unused.sort_by_key(|(_, certificate)| certificate.validity().not_after);
        let mut next = unused
            .iter()
            .rposition(|(_, own)| own.public_key().raw == public_key);
        if next.is_none() {
            return Err("ca.key is not the key of any certificate in ca.pem".into());
        }

        let mut chain = Self {
            certificates: Vec::new(),
            reaches_root: false,
            expires: OffsetDateTime::new_utc(time::Date::MAX, time::Time::MIDNIGHT),
        };
        while let Some(index) = next {
            let (der, certificate) = unused.remove(index);
            check_authority(&certificate)?;
            check_path_length(&certificate, chain.certificates.len())?;
            chain.certificates.push(der.clone());
            chain.expires = chain
                .expires
                .min(certificate.validity().not_after.to_datetime());
            let issuer = certificate.issuer().as_raw();
            if issuer == certificate.subject().as_raw() {
                chain.reaches_root = true;
                return Ok(chain);
            }
            next = unused
                .iter()
                .rposition(|(_, above)| above.subject().as_raw() == issuer);
        }
        tracing::warn!(
            "ca.pem has an intermediate authority without its root; Convoy trusts it as it is, \
             but for other programs append the root's certificate"
        );
        Ok(chain)
    }

    /// The authority's own certificate.
    pub(super) fn issuer(&self) -> Outcome<X509Certificate<'_>> {
        parse(&self.certificates[0])
    }

    pub(super) fn expires(&self) -> OffsetDateTime {
        self.expires
    }

    /// What a peer that trusts only the root must be shown.
    pub(super) fn intermediates(&self) -> &[CertificateDer<'static>] {
        match self.certificates.split_last() {
            Some((_, below_root)) if self.reaches_root => below_root,
            _ => &self.certificates,
        }
    }

    /// Fails unless a peer that trusts any one certificate of the chain would accept `certificate`.
    pub(super) fn verify(&self, certificate: &CertificateDer<'_>, at: SystemTime) -> Outcome<()> {
        let certificate = EndEntityCert::try_from(certificate)?;
        let algorithms = provider().signature_verification_algorithms.all;
        let at = UnixTime::since_unix_epoch(at.duration_since(SystemTime::UNIX_EPOCH)?);
        for (depth, anchor) in self.certificates.iter().enumerate() {
            let anchors = [anchor_from_trusted_cert(anchor)?];
            let between = &self.certificates[..depth];
            let usage = webpki::KeyUsage::client_auth();
            match certificate.verify_for_usage(algorithms, &anchors, between, at, usage, None, None)
            {
                Ok(_) => {}
                // Convoy's own peers trust the authority itself, and never check those above it.
                Err(
                    webpki::Error::UnsupportedSignatureAlgorithmContext(_)
                    | webpki::Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_),
                ) if depth > 0 => break,
                Err(webpki::Error::NameConstraintViolation) => {
                    return Err("the authority's name constraints rule out its names, \
                                one of which ends in .convoy"
                        .into());
                }
                Err(error) => {
                    return Err(format!("it would not verify with ca.pem: {error}").into());
                }
            }
        }
        Ok(())
    }
}

fn parse<'a>(der: &'a CertificateDer<'_>) -> Outcome<X509Certificate<'a>> {
    let (_, certificate) =
        parse_x509_certificate(der).map_err(|error| format!("ca.pem is damaged: {error}"))?;
    Ok(certificate)
}

/// Fails unless `certificate` may sign the certificates of TLS clients and servers today.
fn check_authority(certificate: &X509Certificate<'_>) -> Outcome<()> {
    let fail = |cause: &str| {
        Err(format!("{:?} in ca.pem {cause}", certificate.subject().to_string()).into())
    };
    // Version 1 has no extensions in which to say so.
    if !certificate.is_ca() && certificate.version() != X509Version::V1 {
        return fail("is not an authority: it lacks CA:TRUE");
    }
    if let Some(usage) = certificate.key_usage()?
        && !usage.value.key_cert_sign()
    {
        return fail("may not sign certificates: its key usage lacks keyCertSign");
    }
    if let Some(usage) = certificate.extended_key_usage()?
        && !(usage.value.client_auth && usage.value.server_auth)
    {
        return fail("must allow both serverAuth and clientAuth in its extended key usage");
    }
    let validity = certificate.validity();
    if !validity.is_valid() {
        let start = validity.not_before.to_datetime().date();
        let end = validity.not_after.to_datetime().date();
        return fail(&format!(
            "has expired or has yet to start: it is valid from {start} to {end}"
        ));
    }
    Ok(())
}

/// Fails unless `certificate` allows `below` other authorities beneath it. webpki does not ask that
/// of one that it trusts.
fn check_path_length(certificate: &X509Certificate<'_>, below: usize) -> Outcome<()> {
    if let Some(constraints) = certificate.basic_constraints()?
        && let Some(limit) = constraints.value.path_len_constraint
        && below > limit as usize
    {
        let name = certificate.subject().to_string();
        return Err(format!("{name:?} in ca.pem limits its path length to {limit}").into());
    }
    Ok(())
}
