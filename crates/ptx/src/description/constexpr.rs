//! Finds the names of the `constexpr` variables in a preprocessed source.
//!
//! DWARF leaves these variables out, so their names must come from the text. This module only matches brackets, and may
//! return a name that is not a number's. The compiler decides each one's type and value, through a probe.

use super::Location;

/// A `constexpr` variable that one of the user's files declares in a namespace, or in a class that is not a template.
#[derive(Debug)]
pub struct Constexpr {
    /// The name, with its namespaces and classes.
    pub(super) name: String,
    pub(super) place: Location,
    /// Whether its type is spelled `size_t`, which the compiler's output shows only as an unsigned integer.
    pub(super) is_size_t: bool,
}

/// The words that are followed by parentheses, but do not make a declaration a function's.
const SPECIFIERS: [&str; 5] = ["__attribute__", "__declspec", "alignas", "decltype", "__typeof__"];

#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a str,
    /// The file's path, as its line marker spells it.
    file: &'a str,
    line: usize,
}

impl Token<'_> {
    fn is_name(&self) -> bool {
        self.text.chars().all(is_word_char) && !self.text.starts_with(|c: char| c.is_ascii_digit())
    }
}

/// The preprocessor may spell a letter outside ASCII as `\U000000f6`.
fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$' | '\\')
}

/// Parses `# 12 "file"` or `#line 12 "file"`, and returns the line and the file.
fn line_marker(line: &str) -> Option<(usize, &str)> {
    let (number, rest) = line.strip_prefix('#')?.trim_start_matches("line").split_once('"')?;
    Some((number.trim().parse().ok()?, rest.rsplit_once('"')?.0))
}

/// Returns the length of the string or character literal at the start of `text`, which ends at the line's end at last.
fn literal_len(text: &str) -> usize {
    let bytes = text.as_bytes();
    let mut len = 1;
    while let Some(&byte) = bytes.get(len) {
        if byte == bytes[0] || byte == b'\n' {
            return len + usize::from(byte != b'\n');
        }
        len += if byte == b'\\' { 2 } else { 1 };
    }
    text.len()
}

/// Returns the length of a raw string that starts with its quote.
fn raw_string_len(text: &str) -> Option<usize> {
    let (delimiter, _) = text[1..].split_once('(')?;
    let end = format!("){delimiter}\"");
    Some(text.find(&end)? + end.len())
}

/// Returns the length of the word, literal or single character at the start of `text`.
fn token_len(text: &str, first: char) -> usize {
    if matches!(first, '"' | '\'') {
        return literal_len(text);
    }
    // A number may have digit separators.
    let is_end = |c: char| !is_word_char(c) && (c != '\'' || !first.is_ascii_digit());
    let len = text.find(is_end).unwrap_or(text.len());
    let (word, rest) = text.split_at(len);
    if matches!(word, "R" | "LR" | "uR" | "UR" | "u8R") && rest.starts_with('"') {
        return len + raw_string_len(rest).unwrap_or(0);
    }
    len.max(first.len_utf8())
}

/// Splits the parts of the text that come from the user's files into tokens.
fn user_tokens<'a>(mut rest: &'a str, is_users: impl Fn(&str) -> bool) -> Vec<Token<'a>> {
    let mut tokens = Vec::new();
    let mut user_file = None;
    let mut line = 1;
    while let Some(first) = rest.chars().next() {
        let Some(file) = user_file.filter(|_| first != '#') else {
            let (skipped, after) = rest.split_once('\n').unwrap_or((rest, ""));
            rest = after;
            line += 1;
            if let Some((number, file)) = line_marker(skipped.trim_start()) {
                line = number;
                user_file = is_users(file).then_some(file);
            }
            continue;
        };
        let (text, after) = rest.split_at(token_len(rest, first));
        if !first.is_whitespace() {
            tokens.push(Token { text, file, line });
        }
        line += text.matches('\n').count();
        rest = after;
    }
    tokens
}

/// Skips the tokens up to the end of a bracket that has been opened.
fn skip_brackets<'a>(tokens: &mut impl Iterator<Item = Token<'a>>) {
    let mut depth = 1;
    for token in tokens {
        match token.text {
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" if depth == 1 => return,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
    }
}

/// The tokens of one declaration, with no attributes. An opening bracket stands for all that it encloses.
#[derive(Default)]
struct Declaration<'a>(Vec<Token<'a>>);

impl<'a> Declaration<'a> {
    fn position(&self, words: &[&str]) -> Option<usize> {
        self.0.iter().position(|token| words.contains(&token.text))
    }

    /// If a `{` after these tokens opens a scope whose members can be named, returns that scope's prefix for them.
    fn scope(&self) -> Option<String> {
        if self.position(&["template", "enum", "constexpr", "(", "="]).is_some() {
            return None;
        }
        if let Some(keyword) = self.position(&["namespace"]) {
            let names = self.0[keyword + 1..].iter().filter(|token| token.is_name() && token.text != "inline");
            return Some(names.flat_map(|name| [name.text, "::"]).collect());
        }
        if let Some(keyword) = self.position(&["struct", "class", "union"]) {
            let name = self.0.get(keyword + 1).filter(|name| name.is_name())?;
            return Some(format!("{}::", name.text));
        }
        matches!(self.0[..], [Token { text: "extern", .. }, _]).then(String::new)
    }

    /// Returns the position of the first variable's initializer, if the declaration is of `constexpr` variables.
    fn first_initializer(&self) -> Option<usize> {
        self.position(&["constexpr"])?;
        if self.position(&["template", "operator"]).is_some() {
            return None;
        }
        self.position(&["=", "{", "("]).filter(|&first| first > 0 && self.0[first].text != "(")
    }

    /// Returns the names of the `constexpr` variables that are declared.
    fn variables(&self) -> Vec<Token<'a>> {
        let Some(first) = self.first_initializer() else { return Vec::new() };
        let mut names = vec![self.0[first - 1]];
        for tokens in self.0[first..].windows(3) {
            if tokens[0].text == "," && matches!(tokens[2].text, "=" | "{") {
                names.push(tokens[1]);
            }
        }
        names.retain(Token::is_name);
        names
    }

    fn is_of_size_t(&self) -> bool {
        self.position(&["size_t"]).zip(self.first_initializer()).is_some_and(|(word, initializer)| word < initializer)
    }
}

/// Lists the `constexpr` variables in the output of the preprocessor.
///
/// `user_file(path)` returns the name to record for a file if it is the user's, and `None` if it is a library's.
pub fn find_constexpr(preprocessed: &str, user_file: impl Fn(&str) -> Option<String>) -> Vec<Constexpr> {
    let user_file = |escaped: &str| user_file(&crate::source::unescape(escaped));
    let mut tokens = user_tokens(preprocessed, |file| user_file(file).is_some()).into_iter().peekable();
    let mut found = Vec::new();
    let mut scopes = Vec::<String>::new();
    let mut declaration = Declaration::default();
    while let Some(token) = tokens.next() {
        match token.text {
            ";" => {
                for name in declaration.variables() {
                    let place = Location { file: user_file(name.file).unwrap_or_default(), line: name.line };
                    // nvcc uses the short spelling of a letter outside ASCII in every other name.
                    let name = (scopes.concat() + name.text).replace("\\U0000", "\\u");
                    found.push(Constexpr { name, place, is_size_t: declaration.is_of_size_t() });
                }
                declaration.0.clear();
            }
            "{" => {
                let scope = declaration.scope();
                declaration.0.push(token);
                match scope {
                    Some(scope) => scopes.push(scope),
                    None => skip_brackets(&mut tokens),
                }
                // Braces end a declaration unless they are part of an initializer.
                if declaration.first_initializer().is_none() {
                    declaration.0.clear();
                }
            }
            "}" => {
                scopes.pop();
                declaration.0.clear();
            }
            "(" | "[" => {
                let starts_with = |wanted: fn(char) -> bool, next: &Token| next.text.starts_with(wanted);
                let is_attribute = tokens.peek().is_some_and(|next| starts_with(|c| c == '[', next));
                // No parameter starts as a number does, so `N(16)` is the same as `N{16}`.
                let is_number = tokens.peek().is_some_and(|next| starts_with(|c| c.is_ascii_digit() || c == '-', next));
                skip_brackets(&mut tokens);
                match declaration.0.last() {
                    Some(last) if SPECIFIERS.contains(&last.text) => _ = declaration.0.pop(),
                    _ if is_attribute && token.text == "[" => {}
                    _ if is_number && token.text == "(" => declaration.0.push(Token { text: "{", ..token }),
                    _ => declaration.0.push(token),
                }
            }
            _ => declaration.0.push(token),
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(text: &str) -> Vec<Constexpr> {
        find_constexpr(text, |path| path.starts_with("my ").then(|| path.into()))
    }

    #[test]
    fn variables_are_found_in_every_scope_that_can_be_named() {
        let text = r#"# 1 "library.h"
            constexpr int LIBRARY = 1;
            # 7 "my \303\251.cu" 2
            constexpr int A = f(1, 2), B{1'000}, C(3);
            const char *text = "constexpr int IN_TEXT = 1; {\"", quote = '"', *raw = R"x(}")
            )x";
            #pragma once
            namespace a::b { namespace { inline constexpr std::size_t D = 4; } }
            constexpr int function(int x = 1) { constexpr int LOCAL = 1; return x; }
            template <class T = int> struct Generic { static constexpr int IN_TEMPLATE = 1; };
            template <class T> constexpr T variable = 1;
            struct alignas(8) Own : Base {
                constexpr Own() : x{1}, y{2} {}
                constexpr bool operator==(Own) const { return true; }
                public: [[maybe_unused]] static constexpr decltype(A) E = size_t(1);
            };
            enum class Mode { constexpr_like };
            extern "C" { __attribute__((device)) float constexpr F = Own{}.x; }
            constexpr int ARRAY[] = {1, 2};"#;
        let found = find(text);
        let seen = Vec::from_iter(found.iter().map(|it| (&*it.name, it.place.line, it.is_size_t)));
        let expected = [
            ("A", 7, false),
            ("B", 7, false),
            ("C", 7, false),
            ("a::b::D", 11, true),
            ("Own::E", 18, false),
            ("F", 21, false),
        ];
        assert_eq!(seen, expected);
        assert_eq!(found[0].place.file, "my é.cu");
    }

    #[test]
    fn any_text_gives_only_names() {
        let rng = &mut fastrand::Rng::with_seed(42);
        let parts = "constexpr struct namespace R a é 1 \" ' \\ ( ) [ ] { } = , ; # \n".split(' ').collect::<Vec<_>>();
        let mut count = 0;
        for _ in 0..20_000 {
            let words = (0..rng.usize(..12)).flat_map(|_| [rng.choice(&parts).unwrap(), [" ", ""][rng.usize(..2)]]);
            for variable in find(&format!("#line 1 \"my a.cu\"\nconstexpr a {};", String::from_iter(words))) {
                assert!(variable.name.chars().all(|c| is_word_char(c) || c == ':'), "{variable:?}");
                count += 1;
            }
        }
        assert!(count > 100, "{count}");
    }
}
