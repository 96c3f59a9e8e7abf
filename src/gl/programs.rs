//! Builds cugl's own shader programs, and runs them without disturbing the app's program.

use std::ffi::CStr;

use super::state::with_state;
use super::{CurrentContext, out, sys};

const STAGES: [u32; 6] = [
    sys::VERTEX_SHADER,
    sys::TESS_CONTROL_SHADER,
    sys::TESS_EVALUATION_SHADER,
    sys::GEOMETRY_SHADER,
    sys::FRAGMENT_SHADER,
    sys::COMPUTE_SHADER,
];

impl CurrentContext<'_> {
    /// Compiles and links a program from the source of each stage. The caller checks `GL_LINK_STATUS`.
    pub(super) fn link(self, stages: &[(u32, &CStr)]) -> u32 {
        // SAFETY: the context is current, the sources are C strings, and only the new objects are touched.
        unsafe {
            let program = self.api.CreateProgram();
            for &(stage, source) in stages {
                let shader = self.api.CreateShader(stage);
                self.api.ShaderSource(shader, 1, &source.as_ptr(), std::ptr::null());
                self.api.CompileShader(shader);
                self.api.AttachShader(program, shader);
                self.api.DeleteShader(shader);
            }
            self.api.LinkProgram(program);
            program
        }
    }

    /// Queries a boolean parameter of a program, such as `GL_LINK_STATUS`.
    pub(super) fn program_has(self, program: u32, status: u32) -> bool {
        // SAFETY: the context is current, and a status is one value.
        out(|value| unsafe { self.api.GetProgramiv(program, status, value) }) != 0
    }

    /// Whether cugl can switch to a program of its own and then restore the app's.
    ///
    /// It cannot while transform feedback is active, which forbids the switch. It also cannot if the app's program has
    /// been deleted or has failed to relink, because that could not be used again, or if the program has subroutine
    /// uniforms, which the switch would reset.
    pub(super) fn can_change_program(self) -> bool {
        let [program, pipeline] =
            [sys::CURRENT_PROGRAM, sys::PROGRAM_PIPELINE_BINDING].map(|name| self.get_integer(name) as u32);
        // SAFETY: the context is current, and each answer is one value.
        let has_subroutines = |stage| unsafe {
            let program = match (program, pipeline) {
                (0, 1..) => out(|name| self.api.GetProgramPipelineiv(pipeline, stage, name)) as u32,
                _ => program,
            };
            program != 0
                && out(|count| self.api.GetProgramStageiv(program, stage, sys::ACTIVE_SUBROUTINE_UNIFORMS, count)) > 0
        };
        let is_capturing_feedback =
            self.get_integer(sys::TRANSFORM_FEEDBACK_ACTIVE) > self.get_integer(sys::TRANSFORM_FEEDBACK_PAUSED);
        let is_unrestorable = program != 0
            && (self.program_has(program, sys::DELETE_STATUS) || !self.program_has(program, sys::LINK_STATUS));
        !is_capturing_feedback && !is_unrestorable && (self.api.is_es || !STAGES.into_iter().any(has_subroutines))
    }

    /// Whether the app has begun conditional rendering. OpenGL has no query for that, so this tries to begin it, which
    /// fails if it is already active.
    ///
    /// A no-error context would not refuse the attempt, and cugl would then end the app's conditional rendering. So the
    /// answer there is always false.
    pub(super) fn is_rendering_conditionally(self) -> bool {
        if !self.features.conditional_render || !self.features.reports_errors {
            return false;
        }
        // SAFETY: the context is current, and the query is new.
        unsafe {
            let query = if self.api.is_es {
                out(|name| self.api.GenQueries(1, name))
            } else {
                out(|name| self.api.CreateQueries(sys::SAMPLES_PASSED, 1, name))
            };
            // On ES a name becomes a query object only when it is first begun, which fails if the app has a query
            // active.
            let mut is_query = true;
            if self.api.is_es {
                is_query = self.attempt(|| {
                    self.api.BeginQuery(sys::ANY_SAMPLES_PASSED, query);
                    true
                });
                if is_query {
                    self.api.EndQuery(sys::ANY_SAMPLES_PASSED);
                }
            }
            let has_begun = is_query
                && self.attempt(|| {
                    self.api.BeginConditionalRender(query, sys::QUERY_NO_WAIT);
                    true
                });
            if has_begun {
                self.api.EndConditionalRender();
            }
            self.api.DeleteQueries(1, &query);
            is_query && !has_begun
        }
    }

    /// Runs `work` with object `wanted` bound by `bind`, and then restores the object that `query` returned before.
    pub(super) fn with_binding<T>(self, query: u32, wanted: u32, bind: impl Fn(u32), work: impl FnOnce() -> T) -> T {
        with_state(self.get_integer(query) as u32, wanted, bind, work)
    }

    pub(super) fn with_program<T>(self, program: u32, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context is current.
        self.with_binding(sys::CURRENT_PROGRAM, program, |name| unsafe { self.api.UseProgram(name) }, work)
    }
}
