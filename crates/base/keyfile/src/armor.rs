//! Finds the PEM blocks in a file.

use pem::Pem;
use zeroize::Zeroizing;

use crate::{Error, MAX_FILE_LEN};

const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END ";

/// The bytes of every PEM block in a file, or the whole file if it is not PEM.
pub fn read_blocks(bytes: &[u8]) -> Result<Vec<Zeroizing<Vec<u8>>>, Error> {
    let blocks = blocks(&text(bytes)?)?;
    Ok(match blocks.is_empty() {
        true => vec![bytes.to_vec().into()],
        false => blocks.into_iter().map(|block| block.into_contents().into()).collect(),
    })
}

/// The file as text, if it is neither empty nor too long.
pub(crate) fn text(bytes: &[u8]) -> Result<Zeroizing<String>, Error> {
    if bytes.len() > MAX_FILE_LEN {
        return Err(Error::TooLong);
    }
    let text = quorate_fs::decode_text(bytes);
    if text.trim().is_empty() { Err(Error::Empty) } else { Ok(text) }
}

/// Every block, or none if the text is not PEM. Half a block is an error, or a chain could lose a
/// certificate unnoticed.
pub(crate) fn blocks(text: &str) -> Result<Vec<Pem>, Error> {
    // The parser takes the first empty line of a block for the end of its headers, so the only
    // one that is left in is the one that does end them.
    let mut tidy = Zeroizing::new(String::with_capacity(2 * text.len() + 2));
    let lines = text.split(['\r', '\n']).filter(|line| !line.trim_start().starts_with('#'));
    // In a variable or a string of some language, a line ends with an escape.
    let lines = lines.flat_map(|line| line.split("\\n")).flat_map(|line| line.split("\\r"));
    let lines =
        lines.map(|line| line.trim_matches(|c: char| c.is_whitespace() || "\u{feff}>".contains(c)));
    for line in lines.filter(|line| !line.is_empty()) {
        tidy.push_str(line);
        tidy.push_str(if line.starts_with("DEK-Info:") { "\n\n" } else { "\n" });
    }
    let begun = tidy.matches(BEGIN).count();
    if begun != tidy.matches(END).count() {
        return Err(Error::Truncated);
    }
    let blocks = pem::parse_many(tidy.as_bytes()).map_err(|_| Error::Damaged("a PEM block"))?;
    if blocks.len() == begun { Ok(blocks) } else { Err(Error::Truncated) }
}
