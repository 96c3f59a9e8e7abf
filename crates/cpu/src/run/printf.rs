//! Device-side `printf`.

use std::io::Write;

use fish_printf::{Arg, printf_c_locale};

use super::memory::Thread;
use crate::error::Fault;

/// A width or a precision beyond this would only fill the host's memory.
const MAX_WIDTH: u64 = 1 << 16;

/// Prints to the standard output, and returns the number of arguments, as CUDA's `printf` does. The arguments are
/// packed at `address`, each aligned to its size.
pub fn printf(thread: &Thread, long_bytes: u8, format: u64, mut address: u64) -> Result<u64, Fault> {
    let format = thread.read_c_string(format)?;
    let mut text = String::new();
    let mut count = 0;
    // Reads the next argument, and moves `address` past it.
    let mut next = |bytes: u64| {
        address = address.wrapping_add(2 * bytes - 1) & !(bytes - 1);
        count += 1;
        thread.read(address.wrapping_sub(bytes), bytes as usize)
    };
    let mut rest = &*format;
    while let Some((before, after)) = rest.split_once('%') {
        let (field, after) = after.split_at(after.find(|c| !"-+ #0123456789.*".contains(c)).unwrap_or(after.len()));
        let (size, after) = after.split_at(after.find(|c| !"hlzjtL".contains(c)).unwrap_or(after.len()));
        let Some(letter) = after.chars().next() else { break };
        let bits: u64 = match size {
            "hh" => 8,
            "h" => 16,
            "" => 32,
            "l" => 8 * u64::from(long_bytes),
            _ => 64,
        };
        let mut arguments = Vec::new();
        for _ in field.matches('*') {
            arguments.push(Arg::SInt((next(4)? as i32 as i64).clamp(-(MAX_WIDTH as i64), MAX_WIDTH as i64), 32));
        }
        let mut integer = || next(bits.max(32) / 8).map(|value| value << (64 - bits));
        arguments.extend(match letter {
            'd' | 'i' => Some(Arg::SInt(integer()? as i64 >> (64 - bits), 64)),
            'u' | 'o' | 'x' | 'X' => Some(Arg::UInt(integer()? >> (64 - bits))),
            'c' => Some(Arg::UInt(next(4)? & 0xff)),
            'p' => Some(Arg::UInt(next(8)?)),
            's' => {
                let string = next(8)?;
                Some(Arg::String(if string == 0 { "(null)".into() } else { thread.read_c_string(string)? }))
            }
            'a' | 'A' | 'e' | 'E' | 'f' | 'F' | 'g' | 'G' => Some(Arg::Float(f64::from_bits(next(8)?))),
            _ => None,
        });
        let conversion = format!("%{field}{letter}");
        let mut numbers = field.split(|c: char| !c.is_ascii_digit());
        text += before;
        if numbers.any(|digits| digits.len() > 5) || printf_c_locale(&mut text, &*conversion, &mut arguments).is_err() {
            text += &conversion;
        }
        rest = &after[letter.len_utf8()..];
    }
    // As in C, a closed output is no reason to stop.
    _ = std::io::stdout().write_all((text + rest).as_bytes());
    Ok(count)
}
