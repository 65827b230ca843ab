//! Work on many transactions, and how far it has got.

use super::deeds::{self, offer};
use super::parts::{Icon, Place, app_picker, badge, empty, heading};
use super::visit::Visit;
use super::{Answer, layout, timeline, units};
use itertools::Itertools;
use maud::{Markup, html};
use tmc_proto as pb;

const SHOWN: usize = 100;

pub async fn show(v: Visit) -> Answer {
    let (status, title) = (v.caller()?.status(<_>::default()).await?, v.t("Jobs", "批量任务"));
    let all = status.streams.iter().flat_map(|stream| stream.jobs.iter().map(move |job| (Place::of(stream), job)));
    let all = Vec::from_iter(all.sorted_by_key(|(_, job)| (!has_ended(job), &job.started_at)).rev().take(SHOWN));
    let about = v.t(
        "A job runs on the server at a steady pace, and goes on if you leave.",
        "任务在服务器上匀速运行，离开页面后仍会继续。",
    );
    let content = html! {
        (heading(title, about, app_picker(&v)))
        @for (place, it) in &all { (job(&v, *place, it)) }
        @if all.is_empty() {
            @let advice = v.t(
                "Filter a list by state, and choose an action for all that match.",
                "按状态筛选列表，再对全部匹配项选择一个操作。",
            );
            @let more = html! { a.button href="/dead" { (v.t("Dead messages", "死信")) } };
            (empty(Icon::Jobs, v.t("No jobs yet", "还没有任务"), advice, more))
        }
    };
    layout::live_page(&v, title, content)
}

fn has_ended(job: &pb::Job) -> bool {
    matches!(&*job.state, "done" | "cancelled")
}

fn job(v: &Visit, place: Place, it: &pb::Job) -> Markup {
    let (id, is_done) = (it.id.to_string(), it.state == "done");
    let name = if it.task == "forget_group" {
        v.t("Clear up after a group", "清理已删除的消费组")
    } else {
        deeds::label(v, &it.task)
    };
    let (value, max) = match it.total {
        _ if is_done => (Some(1), 1),
        Some(total) => (Some(it.done), total.max(1)),
        None => ((it.state != "running").then_some(0), 1),
    };
    html! {
        section.card.job.stack {
            .line {
                h2 { (name) " " small.muted { "#" (id) } } (badge(v, &it.state)) (place)
                .buttons.push {
                    @if !has_ended(it) {
                        @for deed in [if it.state == "paused" { "resume-job" } else { "pause-job" }, "cancel-job"] {
                            (offer(v, "small", deed, place, &[("job", &id)]))
                        }
                    }
                }
            }
            progress.(if is_done { "good" } else { "busy" }) value=[value] max=(max) aria-label=(name) {}
            .line {
                span.done {
                    strong { (units::count(it.done)) } (v.t(" done", " 个已处理"))
                    @if let Some(total) = it.total.filter(|_| !is_done) {
                        span.muted { (v.t(", of at most ", "，至多 ")) (units::count(total)) }
                    }
                }
                @for filter in [&it.topic, &it.route, &it.cause].into_iter().flatten() {
                    span.chip { span.cut { (filter) } }
                }
                span.muted.push {
                    (units::relative(v, &it.started_at)) " · " (timeline::actor(v, &Some(it.by.clone()), &it.reason))
                }
            }
            @if let Some(error) = &it.error { code.error { (error) } }
        }
    }
}
