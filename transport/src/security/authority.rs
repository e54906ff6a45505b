//! A cluster's certificate authority: its own, or one made by another program.

mod chain;
mod key;

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    net::IpAddr,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Once,
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use time::OffsetDateTime;
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

use self::{chain::Chain, key::Key};
use super::{
    Error, Identity,
    credentials::{AUTHORITIES_FILE, CERTIFICATE_FILE, DAY, Files, KEY_FILE},
};

const AUTHORITY_KEY_FILE: &str = "ca.key";
/// Of a new authority, and the most for any certificate.
const LIFETIME: Duration = DAY.saturating_mul(20 * 365);
/// Certificates start this long before they are made, for hosts whose clocks are behind.
const CLOCK_SKEW: Duration = DAY;
/// The end of the DNS names that stand for roles.
const ROLE_SUFFIX: &str = ".convoy";

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// The authority in a folder: `ca.pem`, `ca.key`, and a subfolder for each identity.
pub struct Authority {
    folder: PathBuf,
    /// All of `ca.pem`.
    trusted: String,
    chain: Chain,
    key: Key,
    warned_of_expiry: Once,
}

impl Authority {
    /// Opens the authority in `folder`, and makes one if there is none.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        Self::load_or_create(folder).map_err(|error| {
            let folder = folder.display();
            Error(format!("cannot use {folder} for certificates: {error}"))
        })
    }

    fn load_or_create(folder: &Path) -> Outcome<Self> {
        let certificate_path = folder.join(AUTHORITIES_FILE);
        let key_path = folder.join(AUTHORITY_KEY_FILE);
        if !certificate_path.exists() && !key_path.exists() {
            let key = KeyPair::generate()?;
            let certificate = authority_params(&key).self_signed(&key)?;
            write(&key_path, &key.serialize_pem())?;
            write(&certificate_path, &certificate.pem())?;
        }
        let read = |path: &Path| {
            fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))
        };
        let key = Key::from_pem(&read(&key_path)?)?;
        let file = read(&certificate_path)?;
        let certificates =
            CertificateDer::pem_slice_iter(file.as_bytes()).collect::<Result<Vec<_>, _>>();
        let certificates = certificates.map_err(|error| format!("ca.pem is damaged: {error}"))?;
        Ok(Self {
            folder: folder.to_owned(),
            // Every host gets this, so a key that shares the file must stay out of it.
            trusted: to_pem(&certificates),
            chain: Chain::find(&certificates, &key.public_key()?)?,
            key,
            warned_of_expiry: Once::new(),
        })
    }

    /// Writes a new key and certificate for `identity`, and returns their folder. `aliases` are
    /// more names or addresses for it, which programs other than Convoy check.
    ///
    /// The certificate expires no later than the authority's own.
    pub fn issue(
        &self,
        identity: &Identity,
        aliases: &[String],
        expires: SystemTime,
    ) -> Result<PathBuf, Error> {
        self.sign_and_write(identity, aliases, expires)
            .map_err(|error| Error(format!("cannot make a certificate for {identity}: {error}")))
    }

    /// Fails if the certificate of `identity` is missing, not this authority's, or due for renewal.
    #[doc(hidden)]
    pub fn check(&self, identity: &Identity) -> Result<(), Error> {
        let folder = identity.folder(&self.folder);
        let mut files = Files::read(&folder)?;
        files.authorities = self.trusted.clone().into_bytes();
        files.load(&folder)?.check_expiry(&folder)
    }

    /// The aliases in the certificate of `identity`, if it has one that can be read.
    #[doc(hidden)]
    pub fn aliases(&self, identity: &Identity) -> Vec<String> {
        let path = identity.folder(&self.folder).join(CERTIFICATE_FILE);
        let mut names = names_in(&path).unwrap_or_default();
        names.retain(|name| !is_role(name));
        names
    }

    fn sign_and_write(
        &self,
        identity: &Identity,
        aliases: &[String],
        expires: SystemTime,
    ) -> Outcome<PathBuf> {
        if expires > SystemTime::now() + LIFETIME {
            return Err("a certificate can last at most 20 years".into());
        }
        let params = certificate_params(identity, aliases, self.limit_expiry(expires))?;
        let key = KeyPair::generate()?;
        let certificate = self.key.sign(&params, &key, &self.chain.issuer()?)?;
        self.chain
            .verify(&certificate, expires.min(SystemTime::now()))?;

        let mut presented = vec![certificate];
        presented.extend_from_slice(self.chain.intermediates());
        let folder = identity.folder(&self.folder);
        write(&folder.join(AUTHORITIES_FILE), &self.trusted)?;
        write(&folder.join(CERTIFICATE_FILE), &to_pem(&presented))?;
        write(&folder.join(KEY_FILE), &key.serialize_pem())?;
        Ok(folder)
    }

    fn limit_expiry(&self, wanted: SystemTime) -> OffsetDateTime {
        let limit = self.chain.expires();
        if wanted <= limit {
            return wanted.into();
        }
        self.warned_of_expiry.call_once(|| {
            let date = limit.date();
            tracing::warn!("the authority expires on {date}, so its certificates expire then too");
        });
        limit
    }
}

fn certificate_params(
    identity: &Identity,
    aliases: &[String],
    expires: OffsetDateTime,
) -> Outcome<CertificateParams> {
    if let Some((_, name)) = identity.parts() {
        convoy_control::check_host_name(name)?;
    }
    if let Some(alias) = aliases.iter().find(|alias| is_role(alias)) {
        return Err(format!("{alias:?} ends in {ROLE_SUFFIX}, which is kept for roles").into());
    }
    let mut params = CertificateParams::new([&[identity.dns_name()], aliases].concat())?;
    params
        .distinguished_name
        .push(DnType::CommonName, identity.to_string());
    params.not_before = OffsetDateTime::now_utc().min(expires) - CLOCK_SKEW;
    params.not_after = expires;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    if matches!(identity, Identity::Coordinator | Identity::Host(_)) {
        params
            .extended_key_usages
            .push(ExtendedKeyUsagePurpose::ServerAuth);
    }
    Ok(params)
}

/// The name follows from the key, so that two authorities can be trusted together while one
/// replaces the other.
fn authority_params(key: &KeyPair) -> CertificateParams {
    let mut params = CertificateParams::default();
    let tag = twox_hash::XxHash3_64::oneshot(key.public_key_raw());
    params
        .distinguished_name
        .push(DnType::CommonName, format!("Convoy authority {tag:016x}"));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params.not_before = OffsetDateTime::now_utc() - CLOCK_SKEW;
    params.not_after = OffsetDateTime::now_utc() + LIFETIME;
    params
}

fn is_role(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(ROLE_SUFFIX)
}

/// The DNS names and addresses of the first certificate in a file.
fn names_in(path: &Path) -> Outcome<Vec<String>> {
    let der = CertificateDer::from_pem_file(path)?;
    let (_, certificate) = parse_x509_certificate(&der)?;
    let Some(extension) = certificate.subject_alternative_name()? else {
        return Ok(Vec::new());
    };
    let mut names = Vec::new();
    for name in &extension.value.general_names {
        match *name {
            GeneralName::DNSName(name) => names.push(name.to_owned()),
            GeneralName::IPAddress(bytes) => {
                let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
                let v6 = <[u8; 16]>::try_from(bytes).map(IpAddr::from);
                names.push(v4.or(v6)?.to_string());
            }
            _ => {}
        }
    }
    Ok(names)
}

fn to_pem(certificates: &[CertificateDer<'_>]) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    let encode = |der: &CertificateDer<'_>| {
        pem::encode_config(&pem::Pem::new("CERTIFICATE", der.as_ref()), config)
    };
    certificates.iter().map(encode).collect()
}

/// Replaces a file whole, readable by its owner alone.
fn write(path: &Path, text: &str) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path.parent().unwrap_or(path))?;
    let draft = path.with_added_extension("new");
    let mut file = File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(&draft)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, path)
}
