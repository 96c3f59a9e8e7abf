//! The `kernels!` macro, and the hidden macro that expands each of its items.

/// Declares CUDA kernels, and generates a struct with a typed method for each. For a file that `cugl-build` compiles,
/// [`include_kernels!`](crate::include_kernels!) writes this for you.
///
/// ```no_run
/// use cugl::{Auto, Backend, Headless, ReadWrite};
///
/// cugl::kernels! {
///     struct Kernels {
///         /// `__global__ void scale(cugl::Slice<float> values, float factor)`
///         safe fn scale(values: &mut [f32], factor: f32);
///         safe fn sum_f64(values: &[f64], total: *mut f64) = "stats::sum<double>";
///         /// `__constant__ float weights[9]`
///         static weights: [f32];
///     }
/// }
///
/// # const PTX: &str = "";
/// let device = Auto::new(&Headless::new()?)?;
/// let mut kernels = Kernels::load(&device, PTX)?;
/// kernels.weights()?.fill(1.0 / 9.0)?;
///
/// let mut numbers = device.buffer_from_slice(&[1f32; 1000])?;
/// let mut mapped = numbers.map(ReadWrite)?;
/// kernels.scale(1000, &mut mapped.view(), 3.0)?;
/// # Ok::<(), cugl::Error>(())
/// ```
///
/// # The struct
///
/// | Function | Does |
/// |---|---|
/// | `check(ptx)` | Compares the declarations with the PTX. It needs no GPU, so call it in a test. |
/// | `load(&backend, ptx)` | Checks the PTX and loads it. The CPU compiles each kernel at its first launch. |
/// | `load_unguarded(&backend, ptx)` | Is `unsafe`, and loads even the safe kernels with no guards. |
/// | `compile(&backend, source)` | Compiles CUDA source with NVRTC, then checks and loads it. |
/// | a kernel's name | Queues the kernel on its views' stream, or runs it on the CPU. |
/// | a variable's name | Returns a view of the `__constant__` or `__device__` variable: one `T`, or all of a `[T]`. |
///
/// The first argument of a kernel's method is the number of threads: a count, an extent or a [`Launch`](crate::Launch).
/// A kernel that calls `this_grid().sync()` is launched cooperatively.
/// [`KernelSet::attributes`](crate::kernel::KernelSet::attributes) returns a kernel's registers and occupancy.
/// To recompile a source file whenever it changes, use [`Live`](crate::Live).
///
/// A name needs no namespace or template arguments unless it matches several kernels. In that case write the full name
/// after `=`, with the parameters' types for an overload. Do the same for a kernel that has the name of one of the
/// struct's functions, and whose method needs another.
///
/// The struct is `Send` and `Sync`, so a [`Ring`](crate::Ring)'s producer can use it. Work on a variable, and a launch
/// with no views, are ordered with all of the struct's launches, on any stream. Dropping the struct waits for its work.
///
/// # Parameters
///
/// | Declared | In the kernel | Passed |
/// |---|---|---|
/// | `f32`, `usize`, `[f32; 4]`, `Body` | `float`, `size_t`, `float4`, `Body` | by value; any `Pod`, or a `bool` |
/// | `&[T]`, `&mut [T]` | `cugl::Slice<const T>`, `cugl::Slice<T>` | `&view`, `&mut view` |
/// | `*const T`, `*mut T` | `const T *`, `T *` | `&view`, `&mut view` |
/// | `Option<*const T>`, `Option<*mut T>` | the same | those, or `None` |
/// | `Lent<Params>` | `Params`, a struct with pointers | a [`Lent`](crate::kernel::Lent) |
/// | `&List<T>`, `&mut List<T>` | `cugl::List<const T>`, `cugl::List<T>` | `&list`, `&mut list` |
/// | `&Surface<T>`, `&mut Surface<T>` | `cugl::Surface<const T>`, `cugl::Surface<T>` | `&image`, `&mut image` |
/// | `&Texture<T>` | `cugl::Texture<T>` | `&image`, or a buffer's `&view` |
///
/// - `view` is a [`View`](crate::View) or a [`DeviceArray`](crate::DeviceArray), `image` is an
///   [`ImageView`](crate::ImageView), and `list` is a [`List`](crate::List).
/// - A `Surface` also matches a `cudaSurfaceObject_t`, and a `Texture` a `cudaTextureObject_t`.
/// - `Surface<T, Layered>` is for a 2D array and `Surface<T, Volume>` for a 3D texture, and likewise for `Texture`.
///   Without `<T>`, either takes any image.
/// - [`ImageView::sampled`](crate::ImageView::sampled) and [`View::sampled`](crate::View::sampled) set a texture's
///   filtering and addressing.
/// - [`only_read`](crate::View::only_read) passes an input to a parameter that is not `const`.
///
/// The views of one launch may belong to any backends and rings on the device that loaded the kernels. The launch is
/// ordered with the work of each.
///
/// # What is checked
///
/// PTX from `cugl-build`, `compile` and `Live` describes its kernels' types. Each parameter and variable must then have
/// the kernel's type, and no parameter may have the name of a different one. A struct is compared by the fields that it
/// names with [`fields!`](crate::fields!). Only the texel type and the shape of a bare `cudaSurfaceObject_t` or
/// `cudaTextureObject_t` remain unchecked.
///
/// Other PTX reveals less, and a difference that is not found makes the kernel misread its arguments. A mangled name
/// has the parameters' types. There a Rust struct matches a C++ struct of the same name or a built-in type of the same
/// size, and an array that is passed by value matches any struct of its size. These are unchecked:
///
/// - a struct's fields, and its size too when it is behind a pointer or in a slice;
/// - the element type of an array variable, and the order of parameters of one type;
/// - on Windows, whether a `long` behind a pointer has 32 or 64 bits, unless some kernel takes one by value;
/// - for an `extern "C"` kernel, all but each parameter's size and whether it is a float, an integer or a struct.
///
/// # Errors
///
/// `check`, `load` and `compile` return [`NotInPtx`](crate::Error::NotInPtx) if a kernel or a variable is missing, and
/// [`KernelMismatch`](crate::Error::KernelMismatch) if its types differ from the declaration. Bad PTX is
/// [`MalformedPtx`](crate::Error::MalformedPtx), [`InvalidPtx`](crate::Error::InvalidPtx) or
/// [`PtxTooNew`](crate::Error::PtxTooNew), and a `safe fn` that cannot have guards is
/// [`Unguardable`](crate::Error::Unguardable). `compile` can also return [`InvalidSource`](crate::Error::InvalidSource) and
/// [`NvrtcUnavailable`](crate::Error::NvrtcUnavailable).
///
/// A launch returns these errors before its kernel is queued:
///
/// - [`LaunchLimit`](crate::Error::LaunchLimit) if the grid, the block or the shared memory is too large;
/// - [`Access`](crate::Error::Access) if a view's run-time flags forbid the declared access;
/// - [`InvalidLayout`](crate::Error::InvalidLayout) if a view is misaligned;
/// - [`TypeMismatch`](crate::Error::TypeMismatch) if an image has another texel type or shape;
/// - [`DifferentBackends`](crate::Error::DifferentBackends) if a view is on another device;
/// - [`NeedsGpu`](crate::Error::NeedsGpu) if the CPU backend cannot run the kernel.
///
/// # Safe kernels
///
/// A `safe fn` has a safe method. When it is loaded onto a GPU, cugl adds *guards* to its PTX, which check each access
/// against the memory that the launch was given. The CPU checks each access itself. A bad access touches nothing, and
/// is an [`InvalidAccess`](crate::Error::InvalidAccess) that names the argument, the thread and the source line. A
/// failed `assert` is a [`KernelTrap`](crate::Error::KernelTrap). The manual's page on
/// [safe launches](crate::manual::safety) says when the error arrives, and what cannot be guarded.
///
/// # Safety
///
/// A plain `fn` has no guards, and its method is `unsafe`. With its arguments and its number of threads, and in every
/// replay if it is recorded, the kernel must:
///
/// - stay within its views, and write only those that are declared `mut`;
/// - follow a stored pointer only as [`Pointer`](crate::kernel::Pointer) allows.
#[macro_export]
macro_rules! kernels {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $set:ident $(from $file:literal)? {$(
            $(#[$item_attribute:meta])*
            $($(safe $(@$safe:tt)?)? fn $kernel:ident ($($parameters:tt)*))?
            $(static $variable:ident: $type:ty)?
            $(= $symbol:literal)?;
        )*}
    )+) => {$(
        $(#[$attribute])*
        #[derive(Debug)]
        $visibility struct $set($crate::kernel::expansion::Loaded<Self>);

        const _: () = {
            #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
            enum __Index { $($($kernel)? $($variable)?),* }

            impl $crate::kernel::KernelSet for $set {
                const IS_CHECKED: bool = match ::std::option_env!("CUGL_CHECKED_BUILD") {
                    ::std::option::Option::Some(setting) => ::std::matches!(setting.as_bytes(), b"1"),
                    ::std::option::Option::None => ::std::cfg!(debug_assertions),
                };

                fn declaration() -> $crate::kernel::expansion::Declaration {
                    ::std::vec![$($crate::__kernel_item!(
                        [describe &[::std::stringify!($($kernel)? $($variable)?) $(, $symbol)?]]
                        $($(safe $(@$safe)?)? fn ($($parameters)*))? $(static $type)?
                    )),*]
                }

                fn from_loaded(loaded: $crate::kernel::expansion::Loaded<Self>) -> Self {
                    Self(loaded)
                }

                fn loaded(this: &Self) -> &$crate::kernel::expansion::Loaded<Self> {
                    &this.0
                }
            }

            #[allow(dead_code)]
            impl $set {
                /// Compares the declarations with the PTX. It needs no GPU.
                $visibility fn check(ptx: &str) -> $crate::Result<()> {
                    let items = <Self as $crate::kernel::KernelSet>::declaration();
                    $crate::kernel::expansion::LoadedKernels::check(&items, ptx)
                }

                $crate::__kernel_item!(load $visibility $(, $file)?);

                /// Compiles CUDA source with NVRTC, checks it, and loads it.
                $visibility fn compile(backend: &impl $crate::Backend, source: &str) -> $crate::Result<Self> {
                    $crate::kernel::expansion::LoadedKernels::from_source::<Self>(backend, source)
                }

                $($crate::__kernel_item! {
                    [define $(#[$item_attribute])* $visibility $($kernel)? $($variable)? __Index]
                    $($(safe $(@$safe)?)? fn ($($parameters)*))? $(static $type)?
                })*
            }
        };
    )+};
}

/// Expands one item of [`kernels!`], into its declaration (`describe`) or its method (`define`).
///
/// The `@next` rules consume a kernel's parameters one at a time. For each they collect the method's parameter, its
/// `Parameter` for the declaration, and its `Argument` for the launch.
#[doc(hidden)]
#[macro_export]
macro_rules! __kernel_item {
    (load $visibility:vis) => {
        $crate::__kernel_item! { @load $visibility, "the PTX" [ptx] ptx }
    };
    (load $visibility:vis, $file:literal) => {
        $crate::__kernel_item! { @load $visibility, "the file's PTX" [] $crate::include_ptx!($file) }
    };
    (@load $visibility:vis, $what:literal [$($parameter:ident)?] $ptx:expr) => {
        #[doc = ::std::concat!("Checks ", $what, ", and loads it.")]
        $visibility fn load(backend: &impl $crate::Backend $(, $parameter: &str)?) -> $crate::Result<Self> {
            let is_checked = <Self as $crate::kernel::KernelSet>::IS_CHECKED;
            $crate::kernel::expansion::LoadedKernels::from_ptx(backend, $ptx, is_checked)
        }

        /// Like `load`, but adds no guards to the kernels.
        ///
        /// # Safety
        /// Every launch of these kernels must stay within its views, and write only the `mut` ones.
        $visibility unsafe fn load_unguarded(
            backend: &impl $crate::Backend $(, $parameter: &str)?
        ) -> $crate::Result<Self> {
            // SAFETY: the caller guarantees that every launch is sound.
            unsafe { $crate::kernel::expansion::LoadedKernels::from_ptx_unguarded::<Self>(backend, $ptx) }
        }
    };

    (type $type:ty) => {
        $crate::__rust_type!($crate::kernel::expansion::TypeProbe::<$type>(::std::marker::PhantomData))
    };

    ([describe $names:expr] static $type:ty) => {
        $crate::kernel::expansion::Item::variable::<$type>(
            $names, $crate::__kernel_item!(type <$type as $crate::kernel::expansion::VariableType>::Element),
        )
    };
    ([define $(#[$attribute:meta])* $visibility:vis $name:ident $index:ident] static $type:ty) => {
        $(#[$attribute])*
        #[allow(non_snake_case, clippy::all)]
        $visibility fn $name(
            &mut self,
        ) -> $crate::Result<
            $crate::View<
                '_,
                <$type as $crate::kernel::expansion::VariableType>::Element,
                $crate::ReadWrite,
                $crate::Auto,
            >,
        > {
            self.0.variable($index::$name as usize)
        }
    };

    ([describe $names:expr] safe fn ($($rest:tt)*)) => {
        $crate::kernel::expansion::Item::safe($crate::__kernel_item! { @next [describe $names] [] $($rest)* })
    };
    ([describe $names:expr] fn ($($rest:tt)*)) => { $crate::__kernel_item! { @next [describe $names] [] $($rest)* } };
    ([define $($method:tt)*] safe fn ($($rest:tt)*)) => {
        $crate::__kernel_item! { @next [define [] [] $($method)*] [] $($rest)* }
    };
    ([define $($method:tt)*] fn ($($rest:tt)*)) => {
        $crate::__kernel_item! { @next [define [unsafe] [
            ///
            /// # Safety
            /// The kernel must stay within its views, write only the `mut` ones, and follow no stale pointer. If the
            /// launch is recorded, that must hold in every replay.
        ] $($method)*] [] $($rest)* }
    };

    (@next [describe $names:expr] [$([$parameter:ident: $type:ty, $description:expr, $argument:expr])*]) => {
        $crate::kernel::expansion::Item::kernel($names, &[$($description),*])
    };
    (@next
        [define [$($unsafe:tt)?] [$($contract:tt)*] $(#[$attribute:meta])* $visibility:vis $name:ident $index:ident]
        [$([$parameter:ident: $type:ty, $description:expr, $argument:expr])*]
    ) => {
        $(#[$attribute])*
        $($contract)*
        #[allow(non_snake_case, clippy::all)]
        $visibility $($unsafe)? fn $name(
            &self,
            threads: impl ::std::convert::Into<$crate::Launch>,
            $($parameter: $type),*
        ) -> $crate::Result<()> {
            // SAFETY: this method's signature ensures that the arguments match the declaration and that written views
            // are borrowed exclusively. The kernel was declared as safe, or the caller guarantees that it is sound.
            unsafe { self.0.kernels().launch($index::$name as usize, threads.into(), [$($argument),*]) }
        }
    };

    // Each rule handles its parameter in one step. A shared helper rule would halve the number of parameters that fit
    // within rustc's recursion limit of 128.
    (@next $job:tt [$($done:tt)*] $name:ident: *mut $of:ty $(, $($rest:tt)*)?) => {
        $crate::__kernel_item! { @next $job [$($done)* [
            $name: &mut impl $crate::kernel::expansion::Output<$of>,
            $crate::__kernel_item!(memory $name Pointer true $of),
            $crate::kernel::expansion::Output::argument($name)
        ]] $($($rest)*)? }
    };
    (@next $job:tt [$($done:tt)*] $name:ident: *const $of:ty $(, $($rest:tt)*)?) => {
        $crate::__kernel_item! { @next $job [$($done)* [
            $name: &impl $crate::kernel::expansion::Input<$of>,
            $crate::__kernel_item!(memory $name Pointer false $of),
            $crate::kernel::expansion::Input::argument($name)
        ]] $($($rest)*)? }
    };
    (@next $job:tt [$($done:tt)*] $name:ident: Option<*mut $of:ty> $(, $($rest:tt)*)?) => {
        $crate::__kernel_item! { @next $job [$($done)* [
            $name: impl $crate::kernel::expansion::OptionalOutput<$of>,
            $crate::__kernel_item!(memory $name Pointer true $of),
            $crate::kernel::expansion::OptionalOutput::argument(&$name)
        ]] $($($rest)*)? }
    };
    (@next $job:tt [$($done:tt)*] $name:ident: Option<*const $of:ty> $(, $($rest:tt)*)?) => {
        $crate::__kernel_item! { @next $job [$($done)* [
            $name: impl $crate::kernel::expansion::OptionalInput<$of>,
            $crate::__kernel_item!(memory $name Pointer false $of),
            $crate::kernel::expansion::OptionalInput::argument(&$name)
        ]] $($($rest)*)? }
    };
    (@next $job:tt [$($done:tt)*] $name:ident: &mut [$of:ty] $(, $($rest:tt)*)?) => {
        $crate::__kernel_item! { @next $job [$($done)* [
            $name: &mut impl $crate::kernel::expansion::Output<$of>,
            $crate::__kernel_item!(memory $name Slice true $of),
            $crate::kernel::expansion::Output::argument($name)
        ]] $($($rest)*)? }
    };
    (@next $job:tt [$($done:tt)*] $name:ident: &[$of:ty] $(, $($rest:tt)*)?) => {
        $crate::__kernel_item! { @next $job [$($done)* [
            $name: &impl $crate::kernel::expansion::Input<$of>,
            $crate::__kernel_item!(memory $name Slice false $of),
            $crate::kernel::expansion::Input::argument($name)
        ]] $($($rest)*)? }
    };
    (@next $job:tt [$($done:tt)*] $name:ident: &mut List<$of:ty> $(, $($rest:tt)*)?) => {
        $crate::__kernel_item! { @next $job [$($done)* [
            $name: &mut $crate::List<
                impl $crate::view::Array<Element = $of, Access: $crate::view::Writable>,
                impl $crate::view::Array<Element = u32, Access: $crate::view::Readable + $crate::view::Writable>,
            >,
            $crate::__kernel_item!(memory $name List true $of),
            $crate::kernel::expansion::Argument::list($name)
        ]] $($($rest)*)? }
    };
    (@next $job:tt [$($done:tt)*] $name:ident: &List<$of:ty> $(, $($rest:tt)*)?) => {
        $crate::__kernel_item! { @next $job [$($done)* [
            $name: &$crate::List<
                impl $crate::view::Array<Element = $of, Access: $crate::view::Readable>,
                impl $crate::view::Array<Element = u32, Access: $crate::view::Readable>,
            >,
            $crate::__kernel_item!(memory $name List false $of),
            $crate::kernel::expansion::Argument::list($name)
        ]] $($($rest)*)? }
    };
    (@next $job:tt [$($done:tt)*] $name:ident: &mut Surface $(<$texel:ty $(, $shape:ident)?>)? $(, $($rest:tt)*)?) => {
        $crate::__kernel_item! { @next $job [$($done)* [
            $name: &mut impl $crate::kernel::expansion::SurfaceOutput,
            $crate::__kernel_item!(image $name Surface true $($texel, $($shape)? Flat)?),
            $crate::kernel::expansion::SurfaceOutput::argument($name)
        ]] $($($rest)*)? }
    };
    (@next $job:tt [$($done:tt)*] $name:ident: &Surface $(<$texel:ty $(, $shape:ident)?>)? $(, $($rest:tt)*)?) => {
        $crate::__kernel_item! { @next $job [$($done)* [
            $name: &impl $crate::kernel::expansion::SurfaceInput,
            $crate::__kernel_item!(image $name Surface false $($texel, $($shape)? Flat)?),
            $crate::kernel::expansion::SurfaceInput::argument($name)
        ]] $($($rest)*)? }
    };
    (@next $job:tt [$($done:tt)*] $name:ident: &Texture $(<$texel:ty $(, $shape:ident)?>)? $(, $($rest:tt)*)?) => {
        $crate::__kernel_item! { @next $job [$($done)* [
            $name: &impl $crate::kernel::expansion::TextureInput,
            $crate::__kernel_item!(image $name Texture false $($texel, $($shape)? Flat)?),
            $crate::kernel::expansion::TextureInput::argument($name)
        ]] $($($rest)*)? }
    };
    (@next $job:tt [$($done:tt)*] $name:ident: Lent<$type:ty> $(, $($rest:tt)*)?) => {
        $crate::__kernel_item! { @next $job [$($done)* [
            $name: $crate::kernel::Lent<'_, $type>,
            $crate::kernel::expansion::Parameter::lent::<$type>(::std::stringify!($name))
                .with($crate::__kernel_item!(type $type)),
            $crate::kernel::expansion::Argument::lent(&$name)
        ]] $($($rest)*)? }
    };
    (@next $job:tt $done:tt $name:ident: & $($rest:tt)*) => {
        ::std::compile_error! { ::std::concat!(
            "`", ::std::stringify!($name), "` must be `&[T]`, `&mut [T]`, `&List<T>`, `&mut List<T>`, ",
            "`&Surface<T>`, `&mut Surface<T>`, `&Texture<T>`, a pointer or a value",
        ) }
    };
    (@next $job:tt [$($done:tt)*] $name:ident: $type:ty $(, $($rest:tt)*)?) => {
        $crate::__kernel_item! { @next $job [$($done)* [
            $name: $type,
            $crate::kernel::expansion::Parameter::value::<$type>(::std::stringify!($name))
                .with($crate::__kernel_item!(type $type)),
            $crate::kernel::expansion::Argument::value(&$name)
        ]] $($($rest)*)? }
    };

    (memory $name:ident $form:ident $writes:tt $of:ty) => {
        $crate::kernel::expansion::Parameter::memory::<$of>(
            ::std::stringify!($name), $crate::kernel::expansion::Form::$form, $writes,
        )
        .with($crate::__kernel_item!(type $of))
    };
    (image $name:ident $form:ident $writes:tt) => {
        $crate::kernel::expansion::Parameter::any_image(
            ::std::stringify!($name), $crate::kernel::expansion::Form::$form(::std::option::Option::None), $writes,
        )
    };
    (image $name:ident $form:ident $writes:tt $texel:ty, $shape:ident $($default:ident)?) => {
        $crate::kernel::expansion::Parameter::image::<$texel>(
            ::std::stringify!($name),
            $crate::kernel::expansion::Form::$form(
                ::std::option::Option::Some($crate::kernel::expansion::Shape::$shape),
            ),
            $writes,
        )
    };
}
