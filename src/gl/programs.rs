//! cugl's own shaders: making them, and running them between the app's.

use std::ffi::CStr;

use super::state::changed;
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

    pub(super) fn program_has(self, program: u32, status: u32) -> bool {
        // SAFETY: the context is current, and a status is one value.
        out(|value| unsafe { self.api.GetProgramiv(program, status, value) }) != 0
    }

    /// Whether the app's program can be put aside and back. One that was deleted while in use would be gone, subroutine
    /// uniforms would be reset, and transform feedback forbids it.
    pub(super) fn can_change_program(self) -> bool {
        let [program, pipeline] =
            [sys::CURRENT_PROGRAM, sys::PROGRAM_PIPELINE_BINDING].map(|name| self.integer(name) as u32);
        // SAFETY: the context is current, and each answer is one value.
        let has_subroutines = |stage| unsafe {
            let program = match (program, pipeline) {
                (0, 1..) => out(|name| self.api.GetProgramPipelineiv(pipeline, stage, name)) as u32,
                _ => program,
            };
            program != 0
                && out(|count| self.api.GetProgramStageiv(program, stage, sys::ACTIVE_SUBROUTINE_UNIFORMS, count)) > 0
        };
        let records = self.integer(sys::TRANSFORM_FEEDBACK_ACTIVE) > self.integer(sys::TRANSFORM_FEEDBACK_PAUSED);
        let is_lost = program != 0
            && (self.program_has(program, sys::DELETE_STATUS) || !self.program_has(program, sys::LINK_STATUS));
        !records && !is_lost && (self.api.is_es || !STAGES.into_iter().any(has_subroutines))
    }

    /// Whether the app has begun conditional rendering. Nothing tells that, except that it cannot be begun twice.
    ///
    /// A no-error context would not refuse that, and the app's own would be ended. There it is taken not to have begun.
    pub(super) fn is_conditional(self) -> bool {
        if !self.features.conditional_render || !self.features.reports_errors {
            return false;
        }
        // SAFETY: the context is current, and the query is new.
        unsafe {
            let query = match self.api.is_es {
                true => out(|name| self.api.GenQueries(1, name)),
                false => out(|name| self.api.CreateQueries(sys::SAMPLES_PASSED, 1, name)),
            };
            // On ES a name becomes a query only by being run, which one of the app's may forbid.
            let is_query = !self.api.is_es
                || self.attempt(|| {
                    self.api.BeginQuery(sys::ANY_SAMPLES_PASSED, query);
                    true
                }) && {
                    self.api.EndQuery(sys::ANY_SAMPLES_PASSED);
                    true
                };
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

    /// Changes what `query` tells, with a function that takes the one value.
    pub(super) fn with_binding<T>(self, query: u32, wanted: u32, bind: impl Fn(u32), work: impl FnOnce() -> T) -> T {
        changed(self.integer(query) as u32, wanted, bind, work)
    }

    pub(super) fn with_program<T>(self, program: u32, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context is current.
        self.with_binding(sys::CURRENT_PROGRAM, program, |name| unsafe { self.api.UseProgram(name) }, work)
    }
}
