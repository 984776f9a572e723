//! The Firefox Profiler's processed format. Each distinct stack is one weighted sample, so the time
//! axis shows shares and not moments.

use crate::profile::{Kind, Profile};
use anyhow::Result;
use fxprof_processed_profile as fx;
use std::collections::HashMap;
use std::io::Write;

pub fn write(profile: &Profile, out: &mut dyn Write) -> Result<()> {
    let weight = profile
        .stacks
        .iter()
        .fold(0, |sum, it| it.tally.weight.saturating_add(sum));
    let nanoseconds = Some(weight).filter(|_| profile.event.is_clock);
    let nanoseconds = nanoseconds.unwrap_or(profile.duration.as_nanos() as u64);
    let interval = (nanoseconds / profile.samples().max(1)).max(1);
    let sampling = fx::SamplingInterval::from_nanos(interval);
    let mut result = fx::Profile::new(&profile.title, profile.start.into(), sampling);
    result.set_symbolicated(true);
    let native = result.add_category("Native", fx::CategoryColor::Yellow);
    let generated = result.add_category("Generated", fx::CategoryColor::Green);
    let kernel = result.add_category("Kernel", fx::CategoryColor::Orange);

    let (start, mut processes) = (fx::Timestamp::from_nanos_since_reference(0), HashMap::new());
    for stacks in profile.stacks.chunk_by(|a, b| a.task == b.task) {
        let (task, (pid, tid)) = (&stacks[0].task, stacks[0].tally.ids);
        let add = || result.add_process(&task.process, pid.cast_unsigned(), start);
        let process = *processes.entry(&task.process).or_insert_with(add);
        let thread = result.add_thread(
            process,
            tid.cast_unsigned(),
            start,
            task.thread == task.process,
        );
        result.set_thread_name(thread, &task.thread);
        let mut time = 0u64;
        for stack in stacks {
            let frames = profile.calls(stack).map(|(call, site)| fx::FrameInfo {
                frame: fx::Frame::Label(result.intern_string(&call.function)),
                category_pair: match site.kind {
                    Kind::Native => native.into(),
                    Kind::Generated => generated.into(),
                    Kind::Kernel => kernel.into(),
                },
                flags: fx::FrameFlags::empty(),
            });
            let frames = Vec::from_iter(frames).into_iter();
            let handle = result.intern_stack_frames(thread, frames);
            let (at, samples) = (
                fx::Timestamp::from_nanos_since_reference(time),
                stack.tally.samples,
            );
            result.add_sample(
                thread,
                at,
                handle,
                fx::CpuDelta::ZERO,
                samples.try_into().unwrap_or(i32::MAX),
            );
            time = time.saturating_add(samples.saturating_mul(interval));
        }
    }
    Ok(serde_json::to_writer(out, &result)?)
}
