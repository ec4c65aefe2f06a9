// Airflow shows these pages in a frame. Its menu item does not reload that frame,
// and a link to another of its pages would open a second Airflow inside it.
if (parent !== window) {
  const { home, site } = document.currentScript.dataset;
  const isPlain = (click) => !(click.ctrlKey || click.metaKey || click.shiftKey);
  const goHome = (click) => {
    const isOnMenuItem = click.target.closest(`a[href="${site}/plugin/fairness"]`);
    if (isOnMenuItem && isPlain(click)) location.replace(home);
  };
  addEventListener("pageshow", () => parent.addEventListener("click", goHome));
  addEventListener("pagehide", () => parent.removeEventListener("click", goHome));

  addEventListener("click", (click) => {
    const link = click.target.closest("a.airflow");
    if (!link || !isPlain(click)) return;
    click.preventDefault();
    parent.history.pushState(null, "", link.href);
    parent.dispatchEvent(new parent.PopStateEvent("popstate"));
  });
}
