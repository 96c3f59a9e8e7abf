//! Splits PTX into tokens. The other modules add the grammar to [`Reader`].

use crate::{Error, Result};

/// Returns the number of the line that contains the byte at `offset`, counted from 1.
///
/// # Panics
///
/// Panics if `offset` is past the end of `text`, or inside a character.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text[..offset].matches('\n').count()
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '%' | '.')
}

/// Returns the length of the name, opcode, directive or number at the start of `text`.
///
/// Such a word continues past `::`, as in `ld.shared::cta`, and past the sign of a decimal exponent.
fn word_len(text: &str) -> usize {
    let mut len = 0;
    loop {
        len += text[len..].find(|c| !is_word_char(c)).unwrap_or(text.len() - len);
        let (word, rest) = text.split_at(len);
        let is_exponent = || word.strip_suffix(['e', 'E']).is_some_and(|digits| digits.parse::<f64>().is_ok());
        match rest.as_bytes() {
            [b':', b':', ..] => len += 2,
            [b'+' | b'-', ..] if is_exponent() => len += 1,
            _ => return len,
        }
    }
}

/// A position in PTX text, from which parsing can continue. Copy it to look ahead, or to remember the position.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    text: &'a str,
    /// The end of `text` that has not been read.
    rest: &'a str,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    /// Returns the line number, counted from 1. This scans all the text before, so use it only for errors.
    pub fn line(&self) -> usize {
        line_at(self.text, self.offset())
    }

    /// Returns the position in bytes from the start of the text.
    pub fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    /// Returns the text from this position up to an offset.
    pub(crate) fn text_until(&self, end: usize) -> &'a str {
        &self.text[self.offset()..end]
    }

    /// Returns an [`Error`] at this position's line.
    pub fn fail<T, E: From<Error>>(&self, problem: impl Into<String>) -> Result<T, E> {
        Err(Error { line: self.line(), problem: problem.into() }.into())
    }

    pub(crate) fn unexpected<T>(&self, expected: &str, found: &str) -> Result<T> {
        self.fail(format!("expected {expected}, found `{found}`"))
    }

    /// Reads a word, a string or a punctuation mark, and skips any comments before it. Returns `None` at the end.
    pub(crate) fn token(&mut self) -> Result<Option<&'a str>> {
        loop {
            self.rest = self.rest.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}'));
            if self.rest.starts_with("//") {
                self.rest_of_line();
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                let Some((_, rest)) = comment.split_once("*/") else { return self.fail("a comment never ends") };
                self.rest = rest;
            } else {
                break;
            }
        }
        let len = match self.rest.chars().next() {
            None => return Ok(None),
            Some('"') => match self.rest[1..].find('"') {
                Some(len_inside) => len_inside + 2,
                None => return self.fail("a string never ends"),
            },
            Some(first) if is_word_char(first) => word_len(self.rest),
            Some(mark) => mark.len_utf8(),
        };
        let (token, rest) = self.rest.split_at(len);
        self.rest = rest;
        Ok(Some(token))
    }

    /// Reads a token. The end of the text is an error.
    pub(crate) fn next(&mut self) -> Result<&'a str> {
        match self.token()? {
            Some(token) => Ok(token),
            None => self.fail("the text ends inside a declaration, as if it was cut off"),
        }
    }

    pub(crate) fn peek(mut self) -> Result<&'a str> {
        self.next()
    }

    /// Reads the next token only if it is `wanted`, and returns whether it was.
    pub(crate) fn accept(&mut self, wanted: &str) -> Result<bool> {
        let before = self.rest;
        let found = self.token()? == Some(wanted);
        if !found {
            self.rest = before;
        }
        Ok(found)
    }

    pub(crate) fn expect(&mut self, wanted: &str) -> Result<()> {
        match self.next()? {
            found if found == wanted => Ok(()),
            found => self.unexpected(&format!("`{wanted}`"), found),
        }
    }

    /// Reads the next token, or the next two if they form one operator, such as `<<`.
    pub(crate) fn operator_token(&mut self) -> Result<&'a str> {
        let token = self.next()?;
        let from_token = &self.text[self.offset() - token.len()..];
        match from_token.split_at_checked(2) {
            Some((pair @ ("<<" | ">>" | "<=" | ">=" | "==" | "!=" | "&&" | "||"), rest)) => {
                self.rest = rest;
                Ok(pair)
            }
            _ => Ok(token),
        }
    }

    /// Reads a decimal number.
    pub(crate) fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let token = self.next()?;
        token.parse().or_else(|_| self.unexpected("a number", token))
    }

    /// Reads up to the next line end, and skips that.
    pub(crate) fn rest_of_line(&mut self) -> &'a str {
        let (line, rest) = self.rest.split_once(['\n', '\r']).unwrap_or((self.rest, ""));
        self.rest = rest;
        line
    }

    /// Skips tokens up to and including the next `end`.
    pub(crate) fn skip_past(&mut self, end: &str) -> Result<()> {
        while self.next()? != end {}
        Ok(())
    }

    /// Skips the rest of a block whose `{` has been read. Returns the source line of its first `.loc`, if it has one.
    pub(crate) fn skip_block(&mut self) -> Result<Option<u32>> {
        let mut depth = 1usize;
        let mut line = None;
        while depth > 0 {
            match self.next()? {
                "{" => depth += 1,
                "}" => depth -= 1,
                ".loc" if line.is_none() => {
                    let _file = self.next()?;
                    line = Some(self.number()?);
                }
                _ => {}
            }
        }
        Ok(line)
    }

    /// Skips past the next `;`, or past a block in braces if that comes first.
    pub(crate) fn skip_statement(&mut self) -> Result<()> {
        loop {
            match self.next()? {
                ";" => return Ok(()),
                "{" => return self.skip_block().map(drop),
                _ => {}
            }
        }
    }
}
