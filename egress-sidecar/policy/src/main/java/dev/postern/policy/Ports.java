package dev.postern.policy;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Set;
import java.util.StringJoiner;

/** A set of ports, held as sorted ranges that neither touch nor overlap. */
public record Ports(List<Range> ranges) {
    public static final int MAX = 65535;
    public static final Ports ALL = range(0, MAX);
    public static final Ports WEB = of(80, 443);

    /** Both ends are included. */
    public record Range(int first, int last) {
        public Range {
            if (first < 0 || last > MAX || first > last) {
                throw new IllegalArgumentException("not a port range: " + first + "-" + last);
            }
        }

        @Override
        public String toString() {
            return first == last ? Integer.toString(first) : first + "-" + last;
        }
    }

    public Ports {
        List<Range> sorted = new ArrayList<>(ranges);
        sorted.sort(Comparator.comparingInt(Range::first));
        List<Range> merged = new ArrayList<>();
        for (Range next : sorted) {
            if (!merged.isEmpty() && next.first() <= merged.getLast().last() + 1) {
                Range previous = merged.removeLast();
                merged.add(new Range(previous.first(), Math.max(previous.last(), next.last())));
            } else {
                merged.add(next);
            }
        }
        ranges = List.copyOf(merged);
    }

    public static Ports of(int... ports) {
        List<Range> ranges = new ArrayList<>();
        for (int port : ports) {
            ranges.add(new Range(port, port));
        }
        return new Ports(ranges);
    }

    public static Ports range(int first, int last) {
        return new Ports(List.of(new Range(first, last)));
    }

    public boolean contains(int port) {
        for (int low = 0, high = ranges.size() - 1; low <= high; ) {
            int middle = (low + high) >>> 1;
            if (port < ranges.get(middle).first()) {
                high = middle - 1;
            } else if (port > ranges.get(middle).last()) {
                low = middle + 1;
            } else {
                return true;
            }
        }
        return false;
    }

    public boolean overlaps(Ports other) {
        return ranges.stream().anyMatch(range -> other.contains(range.first()))
                || other.ranges.stream().anyMatch(range -> contains(range.first()));
    }

    /** Every port that is not in this set. */
    public Ports complement() {
        List<Range> gaps = new ArrayList<>();
        int next = 0;
        for (Range range : ranges) {
            if (next < range.first()) {
                gaps.add(new Range(next, range.first() - 1));
            }
            next = range.last() + 1;
        }
        if (next <= MAX) {
            gaps.add(new Range(next, MAX));
        }
        return new Ports(gaps);
    }

    /** Adds the ports at which {@link #contains} can change. The last may be one past {@link #MAX}. */
    void addBoundariesTo(Set<Integer> starts) {
        for (Range range : ranges) {
            starts.add(range.first());
            starts.add(range.last() + 1);
        }
    }

    public boolean isAll() {
        return equals(ALL);
    }

    @Override
    public String toString() {
        StringJoiner text = new StringJoiner(", ");
        ranges.forEach(range -> text.add(range.toString()));
        return text.toString();
    }
}
