//! Finds the handler for a request.

use super::call::{Answer, Call};
use super::world::World;

/// It is given what stands for the route's `{names}`. `None` means that there is no such thing.
pub type Handler = fn(&mut World, &Call, &[String]) -> Option<Answer>;

/// What stands for the `{names}` of `route`, such as `GET /issues/{number}`, if the request is for
/// it. `segments` are those of its path below the route's root.
pub fn arguments(route: &str, method: &str, segments: &[String]) -> Option<Vec<String>> {
    let mut segments = segments.iter().cloned();
    let mut arguments = Vec::new();
    for part in route.strip_prefix(method)?.split('/').skip(1) {
        let segment = segments.next()?;
        match part {
            // GitHub lets the slashes of a branch's name stand as they are.
            "{ref}" if route.ends_with(part) => {
                arguments.push(segments.by_ref().fold(segment, |name, more| name + "/" + &more));
            }
            _ if part.starts_with('{') => arguments.push(segment),
            _ if part == segment => {}
            _ => return None,
        }
    }
    segments.next().is_none().then_some(arguments)
}
