//! Evaluates PTX's constant expressions, which have the operators of C.

use crate::{Reader, Result};

/// How deeply brackets may nest in a body, an initializer or an expression. The limit bounds the parser's recursion.
const MAX_DEPTH: usize = 64;

/// The binary operators, from the lowest precedence to the highest.
const PRECEDENCE: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// The index of `+` and `-` in [`PRECEDENCE`].
const ADDITIVE: usize = 8;

/// The value of a constant expression.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    /// An integer. An unsigned value is stored as its 64 bits.
    Integer(i64),
    /// The bits of a single-precision float, as in `0f3F800000`.
    Single(u32),
    /// A double-precision float. Every float in decimal notation is one.
    Double(f64),
}

/// An intermediate value. Unlike a [`Literal`], it records whether an integer is unsigned.
#[derive(Clone, Copy)]
enum Number {
    Integer { bits: i64, is_unsigned: bool },
    Single(u32),
    Double(f64),
}

/// Whether a token is an identifier. `WARP_SZ` looks like one, but is a constant.
pub(crate) fn is_name(word: &str) -> bool {
    word != "WARP_SZ" && word.starts_with(|c: char| c.is_ascii_alphabetic() || matches!(c, '_' | '$' | '%'))
}

impl Number {
    fn signed(bits: impl Into<i64>) -> Self {
        Self::Integer { bits: bits.into(), is_unsigned: false }
    }

    fn parse(word: &str) -> Option<Self> {
        let integer = |digits: &str, radix| {
            let bits = u64::from_str_radix(digits.trim_end_matches('U'), radix).ok()? as i64;
            Some(Self::Integer { bits, is_unsigned: bits < 0 || digits.ends_with('U') })
        };
        match word.split_at_checked(2) {
            Some(("0f" | "0F", digits)) => u32::from_str_radix(digits, 16).ok().map(Self::Single),
            Some(("0d" | "0D", digits)) => u64::from_str_radix(digits, 16).ok().map(f64::from_bits).map(Self::Double),
            Some(("0x" | "0X", digits)) => integer(digits, 16),
            Some(("0b" | "0B", digits)) => integer(digits, 2),
            _ if word == "WARP_SZ" => Some(Self::signed(32)),
            _ if is_name(word) => None,
            _ if word.contains(['.', 'e', 'E']) => word.parse().ok().map(Self::Double),
            _ => integer(word, if word.starts_with('0') { 8 } else { 10 }),
        }
    }

    /// Applies a unary operator or a cast. Returns `None` if it is not defined for this type.
    fn unary(self, operator: &str) -> Option<Self> {
        Some(match (operator, self) {
            ("+", _) => self,
            ("-", Self::Single(bits)) => Self::Single(bits ^ 1 << 31),
            ("-", Self::Double(value)) => Self::Double(-value),
            ("-", Self::Integer { bits, is_unsigned }) => Self::Integer { bits: bits.wrapping_neg(), is_unsigned },
            ("!", Self::Integer { bits, .. }) => Self::signed(bits == 0),
            ("~", Self::Integer { bits, .. }) => Self::Integer { bits: !bits, is_unsigned: true },
            (".s64" | ".u64", Self::Integer { bits, .. }) => Self::Integer { bits, is_unsigned: operator == ".u64" },
            _ => return None,
        })
    }

    /// Applies a binary operator. Returns `None` if it is not defined for these types, or divides an integer by zero.
    fn binary(self, operator: &str, right: Self) -> Option<Self> {
        match (self, right) {
            (Self::Double(left), Self::Double(right)) => Some(match operator {
                "+" => Self::Double(left + right),
                "-" => Self::Double(left - right),
                "*" => Self::Double(left * right),
                "/" => Self::Double(left / right),
                _ => return compare(operator, left, right),
            }),
            (Self::Integer { bits: left, is_unsigned }, Self::Integer { bits: right, is_unsigned: other }) => {
                // A shift has the type of its left operand.
                let is_unsigned = is_unsigned || other && !matches!(operator, "<<" | ">>");
                integer_operation(operator, left, right, is_unsigned)
            }
            _ => None,
        }
    }
}

fn compare<T: PartialOrd>(operator: &str, left: T, right: T) -> Option<Number> {
    Some(Number::signed(match operator {
        "==" => left == right,
        "!=" => left != right,
        "<" => left < right,
        "<=" => left <= right,
        ">" => left > right,
        ">=" => left >= right,
        _ => return None,
    }))
}

fn integer_operation(operator: &str, left: i64, right: i64, is_unsigned: bool) -> Option<Number> {
    let widen = |bits: i64| if is_unsigned { i128::from(bits as u64) } else { i128::from(bits) };
    let bits = match operator {
        "+" => left.wrapping_add(right),
        "-" => left.wrapping_sub(right),
        "*" => left.wrapping_mul(right),
        "/" => widen(left).checked_div(widen(right))? as i64,
        // Unlike C, PTX takes both operands of a remainder to be unsigned.
        "%" => {
            return Some(Number::Integer { bits: (left as u64).checked_rem(right as u64)? as i64, is_unsigned: true });
        }
        "<<" => left.wrapping_shl(right as u32),
        ">>" => (widen(left) >> (right & 63)) as i64,
        "&" => left & right,
        "|" => left | right,
        "^" => left ^ right,
        "&&" => return Some(Number::signed(left != 0 && right != 0)),
        "||" => return Some(Number::signed(left != 0 || right != 0)),
        _ => return compare(operator, widen(left), widen(right)),
    };
    Some(Number::Integer { bits, is_unsigned })
}

impl Reader<'_> {
    /// Returns `depth + 1`, or an error if that exceeds [`MAX_DEPTH`].
    pub(crate) fn deeper(&self, depth: usize) -> Result<usize> {
        if depth >= MAX_DEPTH {
            return self.fail(format!("brackets are nested deeper than the limit of {MAX_DEPTH}"));
        }
        Ok(depth + 1)
    }

    fn or_undefined(&self, operator: &str, result: Option<Number>) -> Result<Number> {
        match result {
            Some(number) => Ok(number),
            None => self.fail(format!("`{operator}` has no value for these constants")),
        }
    }

    /// Parses a literal or an expression in parentheses, with any unary operators before it.
    fn term(&mut self, depth: usize) -> Result<Number> {
        let operator = match self.next()? {
            operator @ ("+" | "-" | "!" | "~") => operator,
            "(" if matches!(self.peek()?, ".s64" | ".u64") => {
                let cast = self.next()?;
                self.expect(")")?;
                cast
            }
            "(" => {
                let value = self.expression(self.deeper(depth)?)?;
                self.expect(")")?;
                return Ok(value);
            }
            word => match Number::parse(word) {
                Some(number) => return Ok(number),
                None => return self.unexpected("a number", word),
            },
        };
        let operand = self.term(self.deeper(depth)?)?;
        self.or_undefined(operator, operand.unary(operator))
    }

    /// Reads a binary operator if its level in [`PRECEDENCE`] is at least `min_level`. Returns it with its level.
    fn operator(&mut self, min_level: usize) -> Result<Option<(&'static str, usize)>> {
        let mut after = *self;
        let token = after.operator_token()?;
        for (level, operators) in PRECEDENCE.iter().enumerate().skip(min_level) {
            if let Some(operator) = operators.iter().find(|operator| **operator == token) {
                *self = after;
                return Ok(Some((operator, level)));
            }
        }
        Ok(None)
    }

    /// Applies the operators that follow to `left`, for as long as their level is at least `min_level`.
    fn operations(&mut self, mut left: Number, min_level: usize, depth: usize) -> Result<Number> {
        while let Some((operator, level)) = self.operator(min_level)? {
            let right = self.term(depth)?;
            let right = self.operations(right, level + 1, depth)?;
            left = self.or_undefined(operator, left.binary(operator, right))?;
        }
        Ok(left)
    }

    fn expression(&mut self, depth: usize) -> Result<Number> {
        let first = self.term(depth)?;
        // Nearly every expression is one literal, and a table may have millions, so that case returns early.
        if matches!(self.peek()?, "," | ";") {
            return Ok(first);
        }
        let value = self.operations(first, 0, depth)?;
        if !self.accept("?")? {
            return Ok(value);
        }
        let condition = self.integer_of(value)?;
        let if_true = self.expression(self.deeper(depth)?)?;
        self.expect(":")?;
        let if_false = self.expression(self.deeper(depth)?)?;
        Ok(if condition != 0 { if_true } else { if_false })
    }

    fn integer_of(&self, number: Number) -> Result<i64> {
        match number {
            Number::Integer { bits, .. } => Ok(bits),
            _ => self.fail("expected an integer, found a float"),
        }
    }

    /// Parses and evaluates an expression.
    pub(crate) fn constant(&mut self) -> Result<Literal> {
        Ok(match self.expression(0)? {
            Number::Integer { bits, .. } => Literal::Integer(bits),
            Number::Single(bits) => Literal::Single(bits),
            Number::Double(value) => Literal::Double(value),
        })
    }

    /// Parses and evaluates an expression whose value must be an integer.
    pub(crate) fn integer(&mut self) -> Result<i64> {
        let value = self.expression(0)?;
        self.integer_of(value)
    }

    /// Parses the terms that are added to the name just read, as in `table + 8`. Returns their sum.
    pub(crate) fn offset_after_name(&mut self) -> Result<i64> {
        if !matches!(self.peek()?, "+" | "-") {
            return Ok(0);
        }
        let sum = self.operations(Number::signed(0), ADDITIVE, 0)?;
        self.integer_of(sum)
    }
}
