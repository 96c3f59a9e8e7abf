//! Cuts PTX into words.

use crate::{Error, Result};

pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text[..offset].matches('\n').count()
}

fn in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '$' | '%' | '.')
}

/// A word goes on past `::`, as in `ld.shared::cta`, and past the sign of a decimal exponent.
fn word_len(text: &str) -> usize {
    let mut len = 0;
    loop {
        len += text[len..].find(|c| !in_word(c)).unwrap_or(text.len() - len);
        let (word, rest) = text.split_at(len);
        let is_exponent = || word.strip_suffix(['e', 'E']).is_some_and(|digits| digits.parse::<f64>().is_ok());
        match rest.as_bytes() {
            [b':', b':', ..] => len += 2,
            [b'+' | b'-', ..] if is_exponent() => len += 1,
            _ => return len,
        }
    }
}

/// A place in the text.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    /// It counts the lines before, so it is for errors.
    pub fn line(&self) -> usize {
        line_at(self.text, self.offset())
    }

    pub fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    pub fn fail<T, E: From<Error>>(&self, problem: impl Into<String>) -> Result<T, E> {
        Err(Error { line: self.line(), problem: problem.into() }.into())
    }

    pub(crate) fn skip_line(&mut self) {
        self.rest = self.rest.split_once(['\n', '\r']).unwrap_or_default().1;
    }

    /// A word, a string or a punctuation mark, or `None` at the end.
    pub(crate) fn token(&mut self) -> Result<Option<&'a str>> {
        loop {
            self.rest = self.rest.trim_start_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{feff}'));
            if self.rest.starts_with("//") {
                self.skip_line();
            } else if let Some(comment) = self.rest.strip_prefix("/*") {
                self.rest = comment.split_once("*/").map_or_else(|| self.fail("a comment never ends"), Ok)?.1;
            } else {
                break;
            }
        }
        let len = match self.rest.chars().next() {
            None => return Ok(None),
            Some('"') => 2 + self.rest[1..].find('"').map_or_else(|| self.fail("a string never ends"), Ok)?,
            Some(first) if in_word(first) => word_len(self.rest),
            Some(mark) => mark.len_utf8(),
        };
        let token;
        (token, self.rest) = self.rest.split_at(len);
        Ok(Some(token))
    }

    pub(crate) fn next(&mut self) -> Result<&'a str> {
        self.token()?.map_or_else(|| self.fail("the text ends inside a declaration, as if it was cut off"), Ok)
    }

    pub(crate) fn take(&mut self, wanted: &str) -> Result<bool> {
        let before = self.rest;
        let found = self.token()? == Some(wanted);
        if !found {
            self.rest = before;
        }
        Ok(found)
    }

    pub(crate) fn peek(mut self) -> Result<&'a str> {
        self.next()
    }

    pub(crate) fn expect(&mut self, wanted: &str) -> Result<()> {
        match self.next()? {
            found if found == wanted => Ok(()),
            found => self.fail(format!("`{found}` stands where `{wanted}` should")),
        }
    }

    /// The next token, or the next two if they make one operator, such as `<<`.
    pub(crate) fn operator_mark(&mut self) -> Result<&'a str> {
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

    pub(crate) fn number<T: std::str::FromStr>(&mut self) -> Result<T> {
        let token = self.next()?;
        token.parse().or_else(|_| self.fail(format!("`{token}` stands where a number should")))
    }

    /// Skips to the end of a block whose `{` has been read, and gives the first source line that it names.
    pub(crate) fn block(&mut self) -> Result<Option<u32>> {
        let (mut depth, mut line) = (1usize, None);
        while depth > 0 {
            match self.next()? {
                "{" => depth += 1,
                "}" => depth -= 1,
                ".loc" if line.is_none() => line = self.next().and_then(|_file| self.number()).map(Some)?,
                _ => {}
            }
        }
        Ok(line)
    }

    /// Skips to a `;`, or to the end of a body.
    pub(crate) fn statement(&mut self) -> Result<()> {
        loop {
            match self.next()? {
                ";" => return Ok(()),
                "{" => return self.block().map(drop),
                _ => {}
            }
        }
    }
}
