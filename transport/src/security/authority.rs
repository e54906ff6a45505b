//! A cluster's own certificate authority.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use time::OffsetDateTime;

use super::{Error, Identity, credentials::FILES};

const LIFETIME: Duration = Duration::from_secs(20 * 365 * 86_400);
/// Certificates start this long before they are made, for hosts whose clocks are behind.
const CLOCK_SKEW: Duration = Duration::from_secs(86_400);

/// The authority in a folder: `ca.pem`, `ca.key`, and a subfolder for each identity.
pub struct Authority {
    folder: PathBuf,
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
}

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

impl Authority {
    /// Opens the authority in `folder`, and makes one if there is none.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        Self::load_or_create(folder).map_err(|error| {
            Error(format!(
                "cannot use {} for certificates: {error}",
                folder.display()
            ))
        })
    }

    fn load_or_create(folder: &Path) -> Outcome<Self> {
        let (certificate_path, key_path) = (folder.join("ca.pem"), folder.join("ca.key"));
        if !certificate_path.exists() && !key_path.exists() {
            let key = KeyPair::generate()?;
            let certificate = authority_params(&key).self_signed(&key)?;
            write(&key_path, &key.serialize_pem())?;
            write(&certificate_path, &certificate.pem())?;
        }
        let read = |path: &Path| {
            fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))
        };
        let key = KeyPair::from_pem(&read(&key_path)?)?;
        let issuer = Issuer::new(authority_params(&key), key);
        Ok(Self {
            folder: folder.to_owned(),
            certificate: read(&certificate_path)?,
            issuer,
        })
    }

    /// Writes a new key and certificate for `identity`, and returns their folder. `aliases` are more names or
    /// addresses for it, which programs other than Convoy check.
    pub fn issue(
        &self,
        identity: &Identity,
        aliases: &[String],
        expires: SystemTime,
    ) -> Result<PathBuf, Error> {
        self.sign(identity, aliases, expires)
            .map_err(|error| Error(format!("cannot make a certificate for {identity}: {error}")))
    }

    fn sign(
        &self,
        identity: &Identity,
        aliases: &[String],
        expires: SystemTime,
    ) -> Outcome<PathBuf> {
        if let Some((_, name)) = identity.parts() {
            convoy_control::check_host_name(name)?;
        }
        if let Some(alias) = aliases
            .iter()
            .find(|alias| alias.to_ascii_lowercase().ends_with(".convoy"))
        {
            return Err(format!("{alias:?} ends in .convoy, which is kept for roles").into());
        }
        let now = SystemTime::now();
        if expires > now + LIFETIME {
            return Err("a certificate can last at most 20 years".into());
        }
        let mut params = CertificateParams::new([&[identity.dns_name()], aliases].concat())?;
        params
            .distinguished_name
            .push(DnType::CommonName, identity.to_string());
        params.not_before = (now.min(expires) - CLOCK_SKEW).into();
        params.not_after = expires.into();
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        if matches!(identity, Identity::Coordinator | Identity::Host(_)) {
            params
                .extended_key_usages
                .push(ExtendedKeyUsagePurpose::ServerAuth);
        }
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &self.issuer)?;
        let folder = identity.folder(&self.folder);
        for (name, text) in FILES.iter().zip([
            self.certificate.clone(),
            certificate.pem(),
            key.serialize_pem(),
        ]) {
            write(&folder.join(name), &text)?;
        }
        Ok(folder)
    }
}

/// The name follows from the key, so that two authorities can be trusted together while one replaces the other.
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
