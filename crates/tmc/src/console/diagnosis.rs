//! Why a transaction is where it is, in a sentence, with the remedy beside it.

use super::deeds::offer;
use super::parts::{Icon, Place, icon};
use super::visit::Visit;
use super::{list, timeline, units};
use itertools::Itertools;
use maud::{Markup, html};
use tmc_proto as pb;

const SHOWN: usize = 4;

pub fn finding(tone: &str, picture: Icon, title: Markup, why: Markup, remedy: Markup) -> Markup {
    html! {
        li.finding.(tone) { span.mark { (icon(picture)) } div { h3 { (title) } p { (why) } } .buttons { (remedy) } }
    }
}

pub fn of(v: &Visit, place: Place, it: &pb::Transaction, stream: &pb::StreamStatus) -> Markup {
    let case = Case { v, place, it, stream };
    let routes = it.messages.iter().flat_map(|message| &message.routes);
    // A message waits in the queue because of a group, if any group has it.
    let has_group = routes.clone().any(|route| matches!(route.state.as_str(), "pending" | "dead"));
    let open = routes.filter(|route| match route.state.as_str() {
        "queued" => !has_group,
        state => matches!(state, "pending" | "awaiting_ack" | "dead"),
    });
    let open = open.sorted_by_key(|route| route.state != "dead").unique_by(|route| &route.route).take(SHOWN);
    html! {
        ul.findings.diagnosis {
            @if it.conflict { (case.conflict()) }
            @match it.state.as_str() {
                "prepared" | "in_doubt" => (case.undecided()),
                "committed" | "dead" => { @for route in open { (case.on_route(route)) } }
                _ if it.conflict => {}
                _ => (case.finished()),
            }
        }
    }
}

struct Case<'a> {
    v: &'a Visit,
    place: Place<'a>,
    it: &'a pb::Transaction,
    stream: &'a pb::StreamStatus,
}

impl Case<'_> {
    fn offers(&self, deeds: &[&str], route: &str) -> Markup {
        html! {
            @for deed in deeds {
                @let class = if *deed == "resend" && self.it.state == "dead" { "primary" } else { "" };
                (offer(self.v, class, deed, self.place, &[("id", &self.it.id), ("route", route)]))
            }
        }
    }

    fn conflict(&self) -> Markup {
        let (v, was_rolled_back) = (self.v, self.it.state == "rolled_back");
        let (why, deeds) = match was_rolled_back {
            true => (
                v.t(
                    "It was rolled back, and then its producer asked for a commit. Nothing was sent.",
                    "事务已被回滚，随后生产者又请求提交。消息没有发出。",
                ),
                &["release", "dismiss"][..],
            ),
            false => (
                v.t(
                    "It was committed, and then its producer asked for a rollback. The commit stands.",
                    "事务已被提交，随后生产者又请求回滚。提交仍然有效。",
                ),
                &["dismiss"][..],
            ),
        };
        let title = html! { (v.t("The producer contradicts the decision", "生产者与已有决定冲突")) };
        finding("odd", Icon::Alert, title, html! { (why) }, self.offers(deeds, ""))
    }

    fn undecided(&self) -> Markup {
        let (v, it) = (self.v, self.it);
        let last_check = it.timeline.iter().rfind(|event| event.event == "checked");
        let why = html! {
            (v.t("Its producer has neither committed nor rolled back. ", "生产者既未提交也未回滚。"))
            @match last_check {
                Some(check) => {
                    (v.t("The last check-back: ", "最近一次回查：")) (timeline::verdict(v, check))
                    @if let Some(error) = &check.error { code.error { (error) } }
                }
                None if self.stream.checkers == 0 && it.fence.is_none() => (v.t(
                    "No checker is configured or connected.",
                    "没有配置或连接任何回查方。",
                )),
                None => (v.t("No checker has been asked yet.", "尚未回查。")),
            }
        };
        let (tone, picture, title) = match it.state.as_str() {
            "in_doubt" => ("warn", Icon::Alert, v.t("Nobody knows whether it committed", "无法确定业务事务是否已提交")),
            _ => ("busy", Icon::Clock, v.t("Waiting for a decision", "等待决定")),
        };
        finding(tone, picture, html! { (title) }, why, self.offers(list::remedies(&it.state), ""))
    }

    fn finished(&self) -> Markup {
        let (v, it) = (self.v, self.it);
        let why = html! { @if let Some(decision) = &it.decision { (timeline::decider(v, decision)) } };
        let is_unrouted = it.messages.iter().all(|message| message.routes.is_empty());
        let (tone, picture, title) = match it.state.as_str() {
            "rolled_back" => ("plain", Icon::Dead, v.t("Rolled back, so nothing was sent", "已回滚，没有发送任何消息")),
            "discarded" => ("plain", Icon::Dead, v.t("An operator discarded what was dead", "死信已被运维人员丢弃")),
            _ if is_unrouted => (
                "plain",
                Icon::Alert,
                v.t("No route's filter took it, so it went nowhere", "没有路由的过滤条件匹配，未发往任何地方"),
            ),
            _ => ("good", Icon::Check, v.t("Delivered on every route", "已在所有路由上送达")),
        };
        let remedy = html! {
            @if tone == "good" { (self.offers(&["send-again"], "")) }
            @if let Some(id) = &it.released_as {
                a.button href=(self.place.transaction(id)) { (v.t("Open its release", "打开放行的事务")) }
            }
        };
        finding(tone, picture, html! { (title) }, why, remedy)
    }

    fn on_route(&self, delivery: &pb::Delivery) -> Markup {
        let (v, name, none) = (self.v, delivery.route.as_str(), || html! {});
        let route = self.stream.routes.iter().find(|route| route.name == name);
        let group = self.stream.groups.iter().find(|group| group.route == name);
        let title = |english, chinese| html! { (v.t(english, chinese)) " " span.name { (name) } };
        let error = html! { @if let Some(error) = &delivery.last_error { code.error { (error) } } };
        let (attempts, when) = (delivery.attempts, units::relative(v, &delivery.at));
        if delivery.state == "dead" {
            let why = html! {
                (v.t(format!("Given up after attempt {attempts}, "), format!("第 {attempts} 次尝试后放弃，"))) (when)
                (v.t(".", "。")) (error)
            };
            return finding(
                "bad",
                Icon::Dead,
                title("Never arrived on", "未能送达："),
                why,
                self.offers(&["resend", "discard"], name),
            );
        }
        if route.is_some_and(|route| route.paused) || group.is_some_and(|group| group.paused) {
            let why = html! {
                (v.t("An operator paused it. Messages wait until it is resumed.", "运维人员暂停了它，恢复后才会继续投递。"))
            };
            let remedy = offer(v, "primary", "resume", self.place, &[("route", name)]);
            return finding("warn", Icon::Pause, title("Held back by the pause of", "因暂停而等待："), why, remedy);
        }
        if let Some(earlier) = &delivery.held_back_by {
            let href = self.place.transaction(earlier);
            let why = html! {
                (v.t("It waits for ", "它在等待 ")) a.mono href=(href) { (earlier) }
                (v.t(", which has the same order key and must arrive first.", "：两者顺序键相同，对方必须先送达。"))
            };
            let remedy = html! { a.button.primary href=(href) { (v.t("Open that one", "打开该事务")) } };
            return finding(
                "warn",
                Icon::Clock,
                title("Held back by an earlier transaction on", "被更早的事务阻塞："),
                why,
                remedy,
            );
        }
        if let Some(outage) = route.and_then(|route| route.outage.as_ref()) {
            let why = html! {
                (v.t("It went down ", "中断于 ")) (units::relative(v, &outage.since))
                (v.t(". TMC keeps trying, and spends no attempts.", "。TMC 会持续尝试，不消耗重试次数。")) code.error {
                    (outage.error)
                }
            };
            return finding(
                "bad",
                Icon::Alert,
                title("Held back by an outage of", "因目的地不可用而等待："),
                why,
                none(),
            );
        }
        let next_try = html! { (v.t("The next try is due ", "下次尝试：")) (when) (v.t(".", "。")) (error) };
        let (title, why) = match delivery.state.as_str() {
            _ if route.is_some_and(|route| !route.configured) => (
                title("Held back by the removal of", "路由已被移除："),
                html! { (v.t("It waits for a route of the same name.", "它在等待同名的路由重新出现。")) },
            ),
            "awaiting_ack" => (title("Waiting for the consumer's ack on", "等待消费者确认："), next_try),
            "queued" => (
                title("Waiting for a consumer on", "等待消费者："),
                html! { (v.t("It is in the built-in queue, and no group has got to it.", "消息在内置队列中，还没有消费组读到它。")) },
            ),
            _ if delivery.last_error.is_some() => (title("Being retried on", "正在重试："), next_try),
            _ if units::is_ahead(v, &delivery.at) => (title("Held back by its delay on", "等待延迟结束："), next_try),
            _ if group.is_some() => (
                title("Waiting for a consumer of", "等待消费者："),
                html! { (v.t("The group has not acked it yet.", "消费组尚未确认该消息。")) },
            ),
            _ => (
                title("On its way on", "正在投递："),
                html! { (v.t("It is waiting its turn, or in flight.", "正在排队或传输中。")) },
            ),
        };
        finding("busy", Icon::Clock, title, why, none())
    }
}
