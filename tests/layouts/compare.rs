//! Checks that the bindings of random structs have the sizes, alignments, offsets and types that a kernel reports.

// With no nvcc the build script writes no cases.
#![allow(dead_code, unused_imports)]

use std::any::{TypeId, type_name};
use std::collections::HashMap;

use cugl::bytemuck::{self, Pod};
use cugl::kernel::expansion::{Fields, Parts};
use cugl::{Backend, Cpu};

/// A copy of a field. `value` unwraps it if it is `Unaligned`, because an inherent method takes priority over a
/// trait's.
struct Member<T>(T);

impl<T> Member<cugl::kernel::Unaligned<T>> {
    fn value(self) -> T {
        self.0.0
    }
}

trait PlainMember<T> {
    fn value(self) -> T;
}

impl<T> PlainMember<T> for Member<T> {
    fn value(self) -> T {
        self.0
    }
}

struct Comparison {
    device: Cpu,
    /// The C++ struct whose kernel ran last, and the measurements of it that are still to be compared.
    subject: &'static str,
    reported: std::vec::IntoIter<u32>,
    compared: usize,
    /// How many kernels have no bindings because nvcc miscompiles their structs.
    refused: usize,
    cpp_names: HashMap<TypeId, &'static str>,
    rust_types: HashMap<&'static str, TypeId>,
}

impl Comparison {
    fn start(&mut self, subject: &'static str, reported: Vec<u32>) {
        self.subject = subject;
        self.reported = reported.into_iter();
    }

    fn expect(&mut self, what: &str, of: &str, in_rust: usize) {
        assert_eq!(Some(in_rust as u32), self.reported.next(), "the {what} of {of}, in {}", self.subject);
        self.compared += 1;
    }

    fn number<T>(&mut self, _: T) {
        self.expect("size", type_name::<T>(), size_of::<T>());
    }

    /// Compares a struct or an enum, and checks that C++ types and Rust types correspond one to one.
    fn defined<T: 'static>(&mut self, name: &'static str, _: T) {
        self.expect("size", name, size_of::<T>());
        self.expect("alignment", name, align_of::<T>());
        let id = TypeId::of::<T>();
        assert_eq!(*self.cpp_names.entry(id).or_insert(name), name, "both are {}", type_name::<T>());
        assert_eq!(*self.rust_types.entry(name).or_insert(id), id, "{name} is two types");
    }

    fn constant<T: Fields>(&mut self, name: &str, _: T) {
        let Parts::Enum(&[("first", value)]) = T::PARTS else { panic!("{name} is {:?}", T::PARTS) };
        self.expect("constant", name, value as usize);
    }

    fn field<S, T>(&mut self, name: &str, whole: *const S, field: *const T) {
        self.expect("offset", name, field.addr() - whole.addr());
        self.expect("size", name, size_of::<T>());
    }

    /// Compares a bit-field. In `ones`, all its bits are set and all other bits are clear. Its getter returned `value`.
    fn bit_field(&mut self, name: &str, ones: impl Pod, value: u32) {
        let bytes = bytemuck::bytes_of(&ones);
        let set = Vec::from_iter((0..8 * bytes.len()).filter(|bit| bytes[bit / 8] >> (bit % 8) & 1 == 1));
        self.expect("first bit", name, set[0]);
        self.expect("width", name, set.len());
        self.expect("value", name, value as usize);
    }
}

include!(concat!(env!("OUT_DIR"), "/cases.rs"));

#[test]
#[ignore = "needs an nvcc, named by LAYOUTS_NVCC"]
fn bindings_have_the_layouts_that_kernels_report() {
    let mut comparison = Comparison {
        device: Cpu::without_gl().unwrap(),
        subject: "",
        reported: Vec::new().into_iter(),
        compared: 0,
        refused: 0,
        cpp_names: HashMap::new(),
        rust_types: HashMap::new(),
    };
    run_cases(&mut comparison);
    let Comparison { compared, refused, rust_types, .. } = comparison;
    println!("{compared} measurements of {} types agree, and {refused} kernels were refused", rust_types.len());
    assert!(compared > 500 && refused < 10);
}
