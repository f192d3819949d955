//! Dividing a rectangle into tiles whose areas follow their weights.

/// In percent of the whole map.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Tile {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

/// How much wider than high the map usually is.
const ASPECT: f64 = 2.0;

/// One for each weight, none of which is zero. In descending order they give nearly square tiles.
pub(super) fn tiles(weights: &[u64]) -> Vec<Tile> {
    let weights: Vec<_> = weights.iter().map(|&weight| weight as f64).collect();
    divide(&weights, Tile { x: 0.0, y: 0.0, width: 100.0, height: 100.0 })
}

/// Cuts across the longer side, as near to the middle as the weights allow.
fn divide(weights: &[f64], area: Tile) -> Vec<Tile> {
    if weights.len() < 2 {
        return vec![area; weights.len()];
    }
    let share = |count: usize| weights[..count].iter().sum::<f64>() / weights.iter().sum::<f64>();
    let off_middle = |count: &usize| (share(*count) - 0.5).abs();
    let count =
        (1..weights.len()).min_by(|a, b| off_middle(a).total_cmp(&off_middle(b))).unwrap_or(1);
    let (width, height) = (area.width * share(count), area.height * share(count));
    let (first, second) = match area.width * ASPECT >= area.height {
        true => {
            (Tile { width, ..area }, Tile { x: area.x + width, width: area.width - width, ..area })
        }
        false => (
            Tile { height, ..area },
            Tile { y: area.y + height, height: area.height - height, ..area },
        ),
    };
    [divide(&weights[..count], first), divide(&weights[count..], second)].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiles_have_their_share_of_the_area_and_do_not_overlap() {
        let weights = [500, 200, 120, 90, 60, 20, 9, 1];
        let tiles = tiles(&weights);
        for (index, (tile, weight)) in tiles.iter().zip(weights).enumerate() {
            assert!((tile.width * tile.height - weight as f64 * 10.0).abs() < 1e-6, "{tile:?}");
            assert!(tile.x + tile.width < 100.001 && tile.y + tile.height < 100.001);
            let is_after = |other: &Tile| {
                tile.x + 1e-9 >= other.x + other.width || tile.y + 1e-9 >= other.y + other.height
            };
            assert!(tiles[..index].iter().all(is_after), "{tile:?}");
        }
    }
}
