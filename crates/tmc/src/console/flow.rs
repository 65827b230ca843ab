//! The way from applications through streams and topics to destinations and groups, with live rates.

use super::graph::{Graph, Node};
use super::overview::{self, Survey};
use super::parts::{Place, app_picker, heading, link};
use super::routes::{self, group_state, route_state};
use super::visit::Visit;
use super::{Answer, layout, units, words};
use maud::html;

const ROUTES: usize = 200;

pub async fn show(v: Visit) -> Answer {
    let (survey, title) = (Survey::take(&v).await?, v.t("Flow", "流向"));
    let count = survey.status.streams.iter().map(|stream| stream.routes.len()).sum();
    let about = v.t(
        "Transactions a second into each stream, and messages a second out.",
        "每秒进入各个流的事务数，以及每秒发出的消息数。",
    );
    let columns = v
        .t(["Applications", "Streams", "Topics", "Destinations", "Groups"], ["应用", "流", "主题", "目的地", "消费组"]);
    let content = html! {
        (heading(title, about, app_picker(&v)))
        @if count == 0 { (overview::first_step(&v)) } @else {
            section.card {
                .scroll { (graph(&v, &survey).draw(title, &columns)) } (routes::left_out(&v, count, ROUTES))
            }
        }
    };
    layout::live_page(&v, title, content)
}

fn graph(v: &Visit, survey: &Survey) -> Graph {
    let (mut graph, mut room) = (Graph::default(), ROUTES);
    let trouble = |state, waiting| match state {
        "healthy" => None,
        _ => Some((words::state(v, state).1, format!("{} · {}", words::state(v, state).0, units::count(waiting)))),
    };
    for stream in survey.status.streams.iter().filter(|stream| !stream.routes.is_empty()) {
        let (place, shown) = (Place::of(stream), &stream.routes[..stream.routes.len().min(room)]);
        if shown.is_empty() {
            break;
        }
        room -= shown.len();
        let rate = survey.activity_of(place).map_or(0.0, |it| it.prepares_per_second);
        let app = graph.node(Node::new(0, place.app, link("/flow", &[("app", place.app)])));
        let own = graph.node(Node::new(1, place.stream, place.list(&[])));
        graph.join(app, own, rate, None);
        for route in shown {
            let (activity, name) = (survey.route(place, &route.name), route.topic.as_ref().unwrap_or(&route.name));
            let topic = graph.node(Node::new(2, name, place.list(&[("topic", name)])));
            let destination = graph.node(match (&activity.queue, activity.destination.as_deref().unwrap_or("?")) {
                (Some(queue), _) => Node::new(3, &format!("queue: {queue}"), link("/groups", &[("app", place.app)])),
                (None, destination) => Node::new(3, destination, "/routes".into()),
            });
            graph.join(own, topic, activity.messages_per_second, None);
            graph.join(topic, destination, activity.messages_per_second, trouble(route_state(route), route.pending));
            for group in stream.groups.iter().filter(|group| Some(&group.topic) == activity.queue.as_ref()) {
                let node = graph.node(Node::new(4, &group.name, place.list(&[("route", &group.route)])));
                let rate = survey.route(place, &group.route).messages_per_second;
                graph.join(destination, node, rate, trouble(group_state(group), group.lag));
            }
        }
    }
    graph
}
