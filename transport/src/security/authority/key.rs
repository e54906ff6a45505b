//! The authority's private key, and signing with it.
//!
//! rcgen lays a certificate out, and rustls signs it. rcgen alone reads only PKCS #8 keys, and
//! cannot write an issuer whose name repeats an attribute, as `DC=example, DC=org` does.

use rcgen::{CertificateParams, Issuer, KeyIdMethod, KeyPair, SignatureAlgorithm};
use rustls::{
    SignatureScheme,
    crypto::ring::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::Signer,
};
use x509_parser::{certificate::X509Certificate, extensions::ParsedExtension};

use super::Outcome;

const UNSUPPORTED: &str =
    "ca.key must be an RSA key of 2,048 to 4,096 bits, or a P-256, P-384 or Ed25519 key";
/// What rustls and rcgen call each way of signing.
static ALGORITHMS: [(SignatureScheme, &SignatureAlgorithm); 4] = [
    (
        SignatureScheme::ECDSA_NISTP256_SHA256,
        &rcgen::PKCS_ECDSA_P256_SHA256,
    ),
    (
        SignatureScheme::ECDSA_NISTP384_SHA384,
        &rcgen::PKCS_ECDSA_P384_SHA384,
    ),
    (SignatureScheme::ED25519, &rcgen::PKCS_ED25519),
    (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
];
/// Positions among the fields of RFC 5280's `TBSCertificate`.
const ALGORITHM_FIELD: usize = 2;
const ISSUER_FIELD: usize = 3;

pub(super) struct Key(PrivateKeyDer<'static>);

impl Key {
    /// Reads PKCS #8, PKCS #1 or SEC 1.
    pub(super) fn from_pem(text: &str) -> Outcome<Self> {
        if text.contains("BEGIN ENCRYPTED") || text.contains("4,ENCRYPTED") {
            return Err("ca.key has a passphrase; remove it with `openssl pkey`".into());
        }
        let key = PrivateKeyDer::from_pem_slice(text.as_bytes())
            .map_err(|error| format!("ca.key holds no private key in PEM: {error}"))?;
        Ok(Self(key))
    }

    /// The public half, as a certificate has it.
    pub(super) fn public_key(&self) -> Outcome<Vec<u8>> {
        let key = any_supported_type(&self.0).map_err(|_| UNSUPPORTED)?;
        Ok(key.public_key().ok_or(UNSUPPORTED)?.to_vec())
    }

    /// Makes the certificate of `subject`. `issuer` is the certificate of this key.
    pub(super) fn sign(
        &self,
        params: &CertificateParams,
        subject: &KeyPair,
        issuer: &X509Certificate<'_>,
    ) -> Outcome<CertificateDer<'static>> {
        let (signer, algorithm) = self.signer()?;
        let mut fields = lay_out(params, subject, key_id(issuer), algorithm)?;
        fields[ISSUER_FIELD] = issuer.subject().as_raw().to_vec();
        let body = sequence(&fields);
        let signature = signer.sign(&body)?;
        let signature = yasna::construct_der(|writer| {
            writer.write_bitvec_bytes(&signature, signature.len() * u8::BITS as usize);
        });
        let algorithm = fields[ALGORITHM_FIELD].clone();
        Ok(sequence(&[body, algorithm, signature]).into())
    }

    fn signer(&self) -> Outcome<(Box<dyn Signer>, &'static SignatureAlgorithm)> {
        let key = any_supported_type(&self.0)?;
        for (scheme, algorithm) in ALGORITHMS {
            if let Some(signer) = key.choose_scheme(&[scheme]) {
                return Ok((signer, algorithm));
            }
        }
        Err(UNSUPPORTED.into())
    }
}

fn key_id(certificate: &X509Certificate<'_>) -> Option<Vec<u8>> {
    let mut extensions = certificate.iter_extensions();
    extensions.find_map(|extension| match extension.parsed_extension() {
        ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
        _ => None,
    })
}

/// The encoded fields of a certificate's body, with a stand-in for the issuer's name.
fn lay_out(
    params: &CertificateParams,
    subject: &KeyPair,
    issuer_key_id: Option<Vec<u8>>,
    algorithm: &'static SignatureAlgorithm,
) -> Outcome<Vec<Vec<u8>>> {
    let mut params = params.clone();
    let mut issuer = CertificateParams::default();
    if let Some(id) = issuer_key_id {
        params.use_authority_key_identifier_extension = true;
        issuer.key_identifier_method = KeyIdMethod::PreSpecified(id);
    }
    let draft = params.signed_by(subject, &Issuer::new(issuer, Unsigned(algorithm)))?;
    let parts = elements(draft.der())?;
    elements(&parts[0])
}

/// The elements of a DER sequence, still encoded.
fn elements(der: &[u8]) -> Outcome<Vec<Vec<u8>>> {
    let elements = yasna::parse_der(der, |reader| {
        reader.collect_sequence_of(|element| element.read_der())
    });
    Ok(elements.map_err(|error| error.to_string())?)
}

fn sequence(elements: &[Vec<u8>]) -> Vec<u8> {
    yasna::construct_der(|writer| {
        writer.write_sequence(|sequence| {
            for element in elements {
                sequence.next().write_der(element);
            }
        });
    })
}

/// Has rcgen name an algorithm in a certificate, and leave its signature empty.
struct Unsigned(&'static SignatureAlgorithm);

impl rcgen::PublicKeyData for Unsigned {
    fn der_bytes(&self) -> &[u8] {
        &[]
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.0
    }
}

impl rcgen::SigningKey for Unsigned {
    fn sign(&self, _: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        Ok(Vec::new())
    }
}
