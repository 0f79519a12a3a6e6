import { useVirtualizer, type Virtualizer } from "@tanstack/react-virtual";
import { type ReactNode, type Ref, useCallback, useImperativeHandle, useLayoutEffect, useRef } from "react";

export type Scroller = Virtualizer<HTMLElement, Element>;

interface Props<T> {
  label: string;
  rows: T[];
  height: (row: T) => number;
  children: (row: T) => ReactNode;
  className?: string;
  /** It opens at its end, and stays there as rows come. */
  follows?: boolean;
  ref?: Ref<Scroller>;
}

/** A list of any length, of which only what is in view is on the page. */
export function Rows<T extends { key: string | number }>({ rows, follows, ...props }: Props<T>) {
  const frame = useRef<HTMLElement>(null);
  const scroller = useVirtualizer({
    count: rows.length,
    getScrollElement: () => frame.current,
    estimateSize: (index) => props.height(rows[index] as T),
    getItemKey: useCallback((index: number) => rows[index]?.key ?? index, [rows]),
    overscan: 4,
    useFlushSync: false,
    ...(follows && { anchorTo: "end", followOnAppend: true, scrollEndThreshold: 40 }),
  });
  useImperativeHandle(props.ref, () => scroller);
  useLayoutEffect(() => void (follows && scroller.scrollToEnd()), [follows, scroller]);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard has to be able to scroll it
    <section ref={frame} className={`rows ${props.className ?? ""}`} aria-label={props.label} tabIndex={0}>
      <div style={{ height: scroller.getTotalSize() }}>
        {scroller.getVirtualItems().map(({ key, index, start }) => (
          <div key={key} data-index={index} ref={scroller.measureElement} style={{ top: start }}>
            {props.children(rows[index] as T)}
          </div>
        ))}
      </div>
    </section>
  );
}
