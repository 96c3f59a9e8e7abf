//! Times a simulation thread that publishes through a `Ring`, against the same steps without one.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cugl::cust::function::Function;
use cugl::cust::launch;
use cugl::cust::memory::DeviceBuffer;
use cugl::cust::stream::{Stream, StreamFlags};
use cugl::ring::Producer;
use cugl::{Cuda, Ring};
use glium::backend::Facade;

use crate::by_hand;
use crate::results::{Results, Target};
use crate::rig::{MIB, Point, Rig, check, check_points, random_word};
use crate::turns::alternate;

const BYTES: usize = 4 * MIB;
const FACTOR: u32 = 1_664_525;

/// The `churn` kernel with a number of rounds, which sets how long a step takes.
struct Simulation {
    randomise: Function<'static>,
    churn: Function<'static>,
    rounds: u32,
}

impl Simulation {
    fn new(rig: &Rig, rounds: u32) -> Result<Self> {
        Ok(Self {
            randomise: rig.testing.get_function("randomise")?,
            churn: rig.testing.get_function("churn")?,
            rounds,
        })
    }

    /// Queues the next step, or the first frame if there is none before it.
    ///
    /// # Safety
    /// Both addresses have `BYTES` that are valid on `stream`.
    unsafe fn step(&self, stream: &Stream, from: Option<u64>, to: u64) -> Result<()> {
        let (Self { randomise, churn, rounds }, len) = (self, BYTES / 4);
        // SAFETY: the caller vouches for the memory.
        Ok(unsafe {
            match from {
                None => launch!(randomise<<<1024, 256, 0, stream>>>(to, len)),
                Some(from) => launch!(churn<<<1024, 256, 0, stream>>>(from, to, len, *rounds, FACTOR)),
            }
        }?)
    }

    /// Publishes frames `0..frames`.
    fn run(&self, mut producer: Producer<[Point], u32, Cuda>, frames: u32) -> Result<()> {
        for frame in 0..frames {
            let mut slot = producer.begin()?;
            let (previous, next) = slot.views();
            // SAFETY: the memory is the views'.
            unsafe { self.step(next.stream(), previous.map(|view| view.address()), next.address()) }?;
            slot.publish(frame)?;
        }
        Ok(())
    }

    /// The expected word at each index of a frame.
    fn expected(&self, frame: u32) -> impl Fn(usize) -> u32 {
        let repeat = |(factor, term): (u32, u32), times| {
            (0..times)
                .fold((1u32, 0u32), |(a, b), _| (a.wrapping_mul(factor), b.wrapping_mul(factor).wrapping_add(term)))
        };
        let (factor, term) = repeat(repeat((FACTOR, 1), self.rounds), frame);
        move |index| random_word(index).wrapping_mul(factor).wrapping_add(term)
    }
}

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    results.speedup("ring_throughput", every_frame(rig)?, Target::AtLeast(5.5));
    results.speedup("ring_producer", at_full_speed(rig, 4000, 3000)?, Target::AtLeast(0.95));
    results.speedup("ring_producer_short_steps", at_full_speed(rig, 400, 20_000)?, Target::None);
    Ok(())
}

/// Seconds a frame when every frame is drawn: with a map for each, and through a ring of 8.
fn every_frame(rig: &Rig) -> Result<[f64; 2]> {
    let simulation = Simulation::new(rig, 1)?;
    let buffer = by_hand::Buffers::new(rig, 1, BYTES)?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let mut by_hand = || {
        let mut started = false;
        let seconds = rig.wall_time(200, || {
            // SAFETY: the memory is mapped on the stream.
            buffer.each(&stream, 1, |address, _| unsafe {
                simulation.step(&stream, started.then_some(address), address)
            })?;
            started = true;
            rig.draw(&buffer.points[0], None)
        })?;
        check_points(rig, &buffer.points[0], simulation.expected(199)).map(|()| seconds)
    };
    let mut ours = || {
        const FRAMES: u32 = 1600;
        let (producer, ring) = Ring::in_order((0..8).map(|_| rig.shared_points(BYTES)).collect::<Result<_>>()?)?;
        rig.finish()?;
        let (start, simulation) = (Instant::now(), &simulation);
        // The ring moves into the scope, so that an error drops it and frees the producer.
        let ring = thread::scope(move |scope| {
            let thread = scope.spawn(move || simulation.run(producer, FRAMES));
            let mut ring = ring;
            while ring.wait(8, Duration::MAX)? > 0 {
                ring.take()?.try_for_each(|(points, _)| rig.draw(points, None))?;
            }
            thread.join().expect("the producer does not panic").map(|()| ring)
        })?;
        rig.finish()?;
        let seconds = start.elapsed().as_secs_f64();
        check_points(rig, ring.current().context("no frame")?.0, simulation.expected(FRAMES - 1))?;
        Ok(seconds / f64::from(FRAMES))
    };
    alternate(7, [&mut by_hand, &mut ours])
}

/// Seconds a step: launched back to back with no ring and no display, and behind a display at 60 Hz.
fn at_full_speed(rig: &Rig, rounds: u32, steps: u32) -> Result<[f64; 2]> {
    let simulation = Simulation::new(rig, rounds)?;
    let memory = DeviceBuffer::<u32>::zeroed(2 * BYTES / 4)?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let mut alone = || {
        let (half, mut step) = (|step: u32| step as usize % 2 * BYTES / 4, 0u32);
        let address = |step| memory.as_device_ptr().as_raw() + 4 * half(step) as u64;
        let seconds = rig.wall_time(steps, || {
            step += 1;
            // SAFETY: each half of `memory` has `BYTES`.
            unsafe { simulation.step(&stream, step.checked_sub(2).map(address), address(step - 1)) }
        })?;
        let words = memory.as_host_vec()?;
        check(BYTES / 4, simulation.expected(steps - 1), |range| Ok(words[half(steps - 1)..][range].to_vec()))
            .map(|()| seconds)
    };
    let mut displayed = || {
        let (producer, mut ring) = Ring::newest(rig.shared_points(BYTES)?)?;
        rig.finish()?;
        let (start, simulation) = (Instant::now(), &simulation);
        let seconds = thread::scope(|scope| {
            // Dropping the producer waits for its last step.
            let thread = scope.spawn(move || simulation.run(producer, steps).map(|()| start.elapsed()));
            for tick in 1.. {
                thread::sleep((Duration::from_secs(tick) / 60).saturating_sub(start.elapsed()));
                ring.take()?.try_for_each(|(points, _)| rig.draw(points, None))?;
                rig.gl.get_context().finish();
                if ring.is_finished() {
                    break;
                }
            }
            thread.join().expect("the producer does not panic")
        })?;
        check_points(rig, ring.current().context("no frame")?.0, simulation.expected(steps - 1))?;
        Ok(seconds.as_secs_f64() / f64::from(steps))
    };
    alternate(3, [&mut alone, &mut displayed])
}
