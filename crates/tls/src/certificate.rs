//! The fields of a certificate that rustls does not give, and all fields of one of version 1, which it does not read.

use std::time::Duration;

use der::asn1::{AnyRef, BitStringRef, GeneralizedTime, ObjectIdentifier, UtcTime};
use der::{Decode, Encode, Tag, Tagged};
use sha2::{Digest, Sha256, Sha384, Sha512};
use tokio_rustls::rustls::pki_types::SignatureVerificationAlgorithm;

const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");
pub(crate) const ALTERNATIVE_NAMES: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.29.17");
pub(crate) const NAME_CONSTRAINTS: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.29.30");

pub(crate) struct Certificate<'a> {
    pub(crate) is_version_1: bool,
    /// In seconds since 1970.
    pub(crate) validity: [Duration; 2],
    signed: AnyRef<'a>,
    algorithm: AnyRef<'a>,
    signature: &'a [u8],
    issuer: AnyRef<'a>,
    subject: AnyRef<'a>,
    key_algorithm: AnyRef<'a>,
    key: &'a [u8],
    extensions: Vec<AnyRef<'a>>,
}

impl<'a> Certificate<'a> {
    /// None if the bytes do not have the structure that RFC 5280 gives in section 4.1.
    pub(crate) fn parse(der: &'a [u8]) -> Option<Self> {
        let [signed, algorithm, signature] = parts(AnyRef::from_der(der).ok()?)?[..] else { return None };
        let fields = parts(signed)?;
        // Version 1 is the default, and so is left out.
        let is_version_1 = fields.first()?.tag() == Tag::Integer;
        let [_, _, issuer, validity, subject, key, ref rest @ ..] = fields[usize::from(!is_version_1)..] else {
            return None;
        };
        let ([from, until], [key_algorithm, key]) = (pair(validity)?, pair(key)?);
        let extensions = match rest.iter().find(|field| field.tag().number().value() == 3) {
            Some(_) if is_version_1 => return None,
            Some(field) => parts(AnyRef::from_der(field.value()).ok()?)?,
            None => Vec::new(),
        };
        let (validity, signature, key) = ([time(from)?, time(until)?], bits(signature)?, bits(key)?);
        Some(Self {
            is_version_1,
            validity,
            signed,
            algorithm,
            signature,
            issuer,
            subject,
            key_algorithm,
            key,
            extensions,
        })
    }

    /// Whether its key made this signature, by one of these algorithms.
    pub(crate) fn has_signed<'b>(
        &self,
        message: &[u8],
        signature: &[u8],
        algorithms: impl IntoIterator<Item = &'b dyn SignatureVerificationAlgorithm>,
    ) -> bool {
        algorithms.into_iter().any(|algorithm| {
            *algorithm.public_key_alg_id() == *self.key_algorithm.value()
                && algorithm.verify_signature(self.key, message, signature).is_ok()
        })
    }

    pub(crate) fn is_issued_by(&self, issuer: &Self, algorithms: &[&dyn SignatureVerificationAlgorithm]) -> bool {
        let named = algorithms.iter().copied().filter(|known| *known.signature_alg_id() == *self.algorithm.value());
        self.issuer == issuer.subject
            && self.signed.to_der().is_ok_and(|signed| issuer.has_signed(&signed, self.signature, named))
    }

    pub(crate) fn has_extension(&self, wanted: ObjectIdentifier) -> bool {
        self.extensions.iter().any(|extension| identifier(*extension) == Some(wanted))
    }

    pub(crate) fn common_name(&self) -> Option<&'a str> {
        // Each part of a name is a set, nearly always of one attribute.
        let mut attributes = parts(self.subject)?.into_iter().filter_map(|set| AnyRef::from_der(set.value()).ok());
        let [_, name] = pair(attributes.find(|attribute| identifier(*attribute) == Some(COMMON_NAME))?)?;
        str::from_utf8(name.value()).ok()
    }
}

/// The hash that binds a login to a connection with this certificate, by RFC 5929. Not every algorithm defines one.
pub(crate) fn end_point_hash(der: &[u8]) -> Option<Vec<u8>> {
    // RSA and ECDSA with each hash. MD5 and SHA-1 count as SHA-256.
    match identifier(Certificate::parse(der)?.algorithm)?.to_string().strip_prefix("1.2.840.")? {
        "113549.1.1.4" | "113549.1.1.5" | "113549.1.1.11" | "10045.4.1" | "10045.4.3.2" => {
            Some(Sha256::digest(der).to_vec())
        }
        "113549.1.1.12" | "10045.4.3.3" => Some(Sha384::digest(der).to_vec()),
        "113549.1.1.13" | "10045.4.3.4" => Some(Sha512::digest(der).to_vec()),
        _ => None,
    }
}

fn parts(sequence: AnyRef<'_>) -> Option<Vec<AnyRef<'_>>> {
    sequence.decode_as().ok()
}

fn pair(sequence: AnyRef<'_>) -> Option<[AnyRef<'_>; 2]> {
    parts(sequence)?.try_into().ok()
}

/// The identifier with which an algorithm, an attribute or an extension starts.
fn identifier(sequence: AnyRef<'_>) -> Option<ObjectIdentifier> {
    parts(sequence)?.first()?.decode_as().ok()
}

fn bits(field: AnyRef<'_>) -> Option<&[u8]> {
    field.decode_as::<BitStringRef<'_>>().ok()?.as_bytes()
}

fn time(field: AnyRef<'_>) -> Option<Duration> {
    match field.tag() {
        Tag::UtcTime => field.decode_as().ok().map(|time: UtcTime| time.to_unix_duration()),
        _ => field.decode_as().ok().map(|time: GeneralizedTime| time.to_unix_duration()),
    }
}
