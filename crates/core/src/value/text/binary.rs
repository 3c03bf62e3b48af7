//! The text of blobs and UUIDs.

use super::reason::Reason;

pub(super) fn parse_blob(text: &str) -> Result<Box<[u8]>, Reason> {
    const ESCAPES: &str = r"write a backslash, and any byte that is not ASCII, as \x and two hexadecimal digits";
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text.as_bytes();
    loop {
        let (byte, after) = match rest {
            [] => return Ok(bytes.into()),
            [b'\\', b'x', high, low, after @ ..] => (hex_byte(*high, *low).ok_or(ESCAPES)?, after),
            [b'\\' | 0x80.., ..] => return Err(ESCAPES.into()),
            [byte, after @ ..] => (*byte, after),
        };
        bytes.push(byte);
        rest = after;
    }
}

pub(super) fn parse_fixed(text: &str, width: u32) -> Result<Box<[u8]>, Reason> {
    let bytes = parse_blob(text)?;
    if u32::try_from(bytes.len()) == Ok(width) {
        Ok(bytes)
    } else {
        Err(format!("it has {} bytes", bytes.len()).into())
    }
}

fn hex_byte(high: u8, low: u8) -> Option<u8> {
    u8::try_from(char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?).ok()
}

pub(super) fn show_blob(bytes: &[u8]) -> String {
    const HEX: &[u8; 16] = b"0123456789ABCDEF";
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        if matches!(byte, b' '..=b'~') && !matches!(byte, b'\\' | b'\'' | b'"') {
            text.push(byte.into());
        } else {
            text.extend([b'\\', b'x', HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]].map(char::from));
        }
    }
    text
}

pub(super) fn parse_uuid(text: &str) -> Result<Box<[u8]>, Reason> {
    let bare = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')).unwrap_or(text);
    match uuid::Uuid::try_parse(bare) {
        Ok(uuid) => Ok(uuid.as_bytes().as_slice().into()),
        Err(_) => Err("write 32 hexadecimal digits, as in a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11".into()),
    }
}
