apiVersion: v2
name: mailer
description: Pretends to send receipts
version: 0.1.0
