"""The invoices example, with a misread invoice corrected in Chromium."""

import asyncio

import openpyxl
import pytest
from playwright.async_api import expect

from tests.support.examples import gate_opens, start_invoices
from tests.support.pages import chromium, link_for, tab
from tests.support.stack import until


def rows(path):
    return list(openpyxl.load_workbook(path).active.values)


@pytest.mark.slow
async def test_a_misread_invoice_is_corrected_and_no_file_is_lost(api, engine, ana, tmp_path):
    job = await start_invoices(engine, ana.tenant)
    await until(lambda: sum(data["verdict"] == "PASS" for data in finished(job, "row")) == 2)

    async with chromium() as browser, tab(browser, await link_for(api, ana)) as page:
        await page.goto(f"{api.url}/approvals")
        photo, again, chairs = (
            page.get_by_label(f"Gate review{name} of {job.id}") for name in ("[0]", "[0]@2", "[1]")
        )
        await expect(photo).to_contain_text("The lines add up to 152.50, and the total is 212.50.")
        picture = photo.get_by_alt_text("catering-photo.jpg")
        await expect(picture).not_to_have_js_property("naturalWidth", 0)
        left, right = await picture.bounding_box(), await photo.get_by_label("Total").bounding_box()
        assert left["x"] + left["width"] <= right["x"] or right["x"] + right["width"] <= left["x"]
        await photo.get_by_label("Invoice number").fill("FC-318/A")
        await photo.get_by_label("Amount").first.fill("147")
        await photo.get_by_role("button", name="Approve", exact=True).click()

        await gate_opens(job, "review[0]@2")
        await expect(again).to_contain_text("The lines add up to 185.50")
        await expect(again).not_to_contain_text("previous_attempt")
        await expect(again.get_by_label("Amount").first).to_have_value("147")
        await again.get_by_label("Amount").first.fill("174")
        await again.get_by_role("button", name="Approve", exact=True).click()
        await expect(chairs).to_contain_text("differs from the order")
        await chairs.get_by_label("Comment").fill("We did not order assembly.")
        await chairs.get_by_role("button", name="Reject", exact=True).click()
        await job.ended()

    await asyncio.to_thread(engine.home.cli, "export", job.id, tmp_path)
    assert rows(tmp_path / "invoices.xlsx") == [
        ("file", "supplier", "number", "order", "total", "corrected_by"),
        ("catering-photo.jpg", "Fictional Catering", "FC-318/A", "PO-1002", 212.5, "ana"),
        ("couriers-scan.pdf", "Imaginary Couriers", "7719", "PO-1003", 76.8, None),
        ("paper.pdf", "Example Paper Ltd", "007", "PO-1001", 70.32, None),
    ]
    problems = dict(rows(tmp_path / "problems.xlsx")[1:])
    assert list(problems) == ["chairs.pdf", "damaged.pdf"]
    assert "rejected by ana: We did not order assembly." in problems["chairs.pdf"]
    assert "damaged" in problems["damaged.pdf"]
    assert [warning["code"] for warning in job.result["warnings"]] == ["children_failed"]


def finished(job, level_id):
    return [e["data"] for e in job.events("level_finished") if e["level_id"] == level_id]
