// Auto-scrolls to the end of the conversation, unless the user has scrolled up.

const END_THRESHOLD_PX = 48;
const scroller = document.getElementById("scroller");
const button = document.getElementById("scroll-to-end");
let isAutoScrolling = true;
let lastScrollTop = 0;

export function scrollToEnd() {
  isAutoScrolling = true;
  button.hidden = true;
  scroller.scrollTop = scroller.scrollHeight;
  lastScrollTop = scroller.scrollTop;
}

scroller.addEventListener("scroll", () => {
  const { scrollTop, scrollHeight, clientHeight } = scroller;
  const distanceToEnd = scrollHeight - scrollTop - clientHeight;
  isAutoScrolling = scrollTop < lastScrollTop ? distanceToEnd < 2 : isAutoScrolling || distanceToEnd < END_THRESHOLD_PX;
  lastScrollTop = scrollTop;
  button.hidden = isAutoScrolling;
});

// Stop auto-scrolling, so that an expanded <details> stays under the pointer.
scroller.addEventListener("click", ({ target }) => {
  if (target.closest("summary") && !target.closest(".turn:last-child")) isAutoScrolling = false;
});

button.onclick = scrollToEnd;
const observer = new ResizeObserver(() => isAutoScrolling && scrollToEnd());
observer.observe(scroller);
observer.observe(document.getElementById("thread"));
