# A team's registry, model-written: a few anchors for some entries, and only a summary for others.
capabilities:
  - id: order_status
    description: Show where an order is.
    anchors: [where is order 1042, has my order shipped, track order A-77]
    arguments: &order {type: object, required: [order_id], properties: {order_id: {type: string}}}
    target: &read {kind: http, url: "https://shop.example/read"}
  - id: list_orders
    description: List orders.
    anchors: [show recent orders, which orders are pending, orders of ana@example.com]
    arguments:
      type: object
      properties:
        status: {enum: [pending, shipped, delivered, returned]}
        email: {type: string, format: email}
        limit: {type: integer}
    target: *read
  - id: cancel_order
    description: Cancel an order.
    anchors: [cancel order 1042, the customer no longer wants order A-77, stop this order]
    arguments: *order
    target: &write {kind: http, method: POST, url: "https://shop.example/write"}
  - id: refund_order
    description: Refund an order.
    anchors: [refund order 1042, give them their money back, pay back $20 on order A-77]
    arguments:
      type: object
      required: [order_id]
      properties: {order_id: {type: string}, amount: {type: number}}
    target: *write
  - id: sales_today
    description: Show today's sales.
    anchors: [how much have we sold today, what is today's revenue, takings so far today]
    target: *read
  - id: stock_level
    description: Show how many of a product are in stock.
    anchors: [how many SKU-12 are left, is the blue mug in stock, check the inventory of SKU-9]
    arguments: {type: object, required: [product], properties: {product: {type: string}}}
    target: *read
  - id: reset_password
    description: Reset a customer's password.
    anchors: [reset the password of ana@example.com, she is locked out, send a new password link]
    arguments: &email {type: object, required: [email], properties: {email: {type: string}}}
    target: *write
  - {id: listTickets, description: List tickets, target: *read}
  - id: getTicket
    description: Get a ticket
    arguments: &ticket {type: object, required: [number], properties: {number: {type: integer}}}
    target: *read
  - id: createTicket
    description: Create a ticket
    arguments: {type: object, required: [title], properties: {title: {type: string}}}
    target: *write
  - {id: closeTicket, description: Close a ticket, arguments: *ticket, target: *write}
  - {id: deleteTicket, description: Delete a ticket, arguments: *ticket, target: *write}
  - {id: listTicketComments, description: List a ticket's comments, arguments: *ticket, target: *read}
  - {id: listCoupons, description: List coupons, target: *read}
  - id: createCoupon
    description: Create a coupon
    arguments: &coupon {type: object, required: [code], properties: {code: {type: string}}}
    target: *write
  - {id: updateCoupon, description: Update a coupon, arguments: *coupon, target: *write}
  - {id: deleteCoupon, description: Delete a coupon, arguments: *coupon, target: *write}
  - {id: listCustomers, description: List customers, target: *read}
  - {id: getCustomer, description: Get a customer, arguments: *email, target: *read}
  - {id: deleteCustomer, description: Delete a customer, arguments: *email, target: *write}
