//! AES-GCM, in the frames that DuckDB uses.

use lakecull_core::{Error, FileKey, Result};
use ring::aead::{AES_128_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};

const LENGTH_BYTES: usize = size_of::<u32>();

/// A key that nothing has been encrypted with.
pub fn fresh_key() -> Result<FileKey> {
    random().map(FileKey::new)
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Error::unavailable("the system gives no random numbers"))?;
    Ok(bytes)
}

/// Encrypts and authenticates bytes under one key.
///
/// A frame is the length of its rest (32 bits, little-endian), a random nonce, the ciphertext and the tag.
#[derive(Debug)]
pub struct Cipher(Box<LessSafeKey>);

impl Cipher {
    /// The cipher of this key.
    pub fn new(key: &FileKey) -> Result<Self> {
        let key = UnboundKey::new(&AES_128_GCM, key.expose()).map_err(|_| Error::invalid("this is no AES key"))?;
        Ok(Self(Box::new(LessSafeKey::new(key))))
    }

    /// These bytes as one frame.
    pub fn seal(&self, plain: &[u8]) -> Result<Vec<u8>> {
        let mut sealed = Vec::new();
        self.seal_into(plain, &mut sealed)?;
        Ok(sealed)
    }

    /// Appends these bytes as one frame.
    pub(super) fn seal_into(&self, plain: &[u8], sealed: &mut Vec<u8>) -> Result<()> {
        let too_long = || Error::unsupported(format!("{} bytes are too many to encrypt in one piece", plain.len()));
        let (length, nonce) = (NONCE_LEN + plain.len() + AES_128_GCM.tag_len(), random()?);
        sealed.reserve(LENGTH_BYTES + length);
        sealed.extend(u32::try_from(length).map_err(|_| too_long())?.to_le_bytes());
        sealed.extend(nonce);
        let start = sealed.len();
        sealed.extend_from_slice(plain);
        let nonce = Nonce::assume_unique_for_key(nonce);
        let tag = self.0.seal_in_place_separate_tag(nonce, Aad::empty(), &mut sealed[start..]);
        sealed.extend_from_slice(tag.map_err(|_| too_long())?.as_ref());
        Ok(())
    }

    /// The joined contents of consecutive frames. None if one is incomplete, altered, or of another key.
    pub fn open(&self, mut bytes: Vec<u8>) -> Option<Vec<u8>> {
        let (mut next_frame, mut opened) = (0, 0);
        while next_frame < bytes.len() {
            let (length, rest) = bytes[next_frame..].split_first_chunk()?;
            let length = usize::try_from(u32::from_le_bytes(*length)).ok()?;
            let nonce = Nonce::assume_unique_for_key(*rest.get(..length)?.first_chunk()?);
            let ciphertext = next_frame + LENGTH_BYTES + NONCE_LEN;
            next_frame += LENGTH_BYTES + length;
            let room = &mut bytes[opened..next_frame];
            opened += self.0.open_within(nonce, Aad::empty(), room, ciphertext - opened..).ok()?.len();
        }
        bytes.truncate(opened);
        Some(bytes)
    }
}
